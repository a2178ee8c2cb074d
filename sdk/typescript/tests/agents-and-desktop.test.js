// The SDK's side of agents and the desktop. Their images are tested in `large`; here, scripts
// stand in for the images' two programs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Desktop } from "glac";
import { sharedSandbox, toArray } from "./support/common.js";
import { startProxy } from "./support/proxy.js";

const AGENT = String.raw`#!/bin/sh
[ "$1" = claude ] || { echo '{"glac": {"refused": "set CODEX_API_KEY"}}'; exit 1; }
prompt=$(cat)
[ "$prompt" = crash ] && { echo 'out of memory' >&2; exit 9; }
[ "$prompt" = linger ] && trap '' TERM
echo '{"glac": {"started": true}}'
[ "$prompt" = nameless ] && exit
echo "{\"glac\": {\"conversation\": \"about-$prompt\"}}"
echo 'not JSON'; echo warning >&2
echo "{\"line\": \"$*\", \"as\": \"$(id -un) $PWD\", \"glac\": 1}"
case $prompt in hang | linger) exec sleep 1000 ;; esac
printf '{"glac": {"result": {"ok": true, "text": "heard %s"}}}' "$prompt"
`;

const DESKTOP = String.raw`#!/bin/sh
case $1 in
  size) echo 1280 800 ;;
  screenshot) printf '\211PNG' ;;
  launch) echo "no program $2" >&2; exit 1 ;;
  *) echo "$*|$(cat)" >>/tmp/verbs ;;
esac
`;

const sandbox = await sharedSandbox({ awake_ports: [9222] });
const install = (name, script) =>
  sandbox.files.write(`/usr/local/bin/${name}`, script, { mode: "0755" });

test("an image without agents or a desktop is named as the cause", async () => {
  await assert.rejects(sandbox.agent("claude").run("hi"), {
    code: "wrong_image",
    message: /glac\/agents/,
  });
  await assert.rejects(new Desktop(sandbox).size(), {
    code: "wrong_image",
    message: /glac\/desktop/,
  });
});

test("agents", async (t) => {
  await install("glac-run-agent", AGENT);

  await t.test("a run gives the CLI's events and then its result", async () => {
    const run = await sandbox.agent("claude").run("hi", { model: "m", args: ["-v"] });
    const events = [{ line: "claude --model m -- -v", as: "user /home/user", glac: 1 }];
    assert.deepEqual(await toArray(run), events);
    assert.deepEqual(await run.wait(), {
      ok: true,
      text: "heard hi",
      conversation: "about-hi",
      cancelled: false,
      timed_out: false,
      exit_code: 0,
      stderr: "warning\n",
    });
    assert.deepEqual(await toArray(run), events);
  });

  await t.test(
    "a later run resumes the conversation, even if the earlier was never read",
    async () => {
      const agent = sandbox.agent("claude", { conversation: "old" });
      const first = await agent.run("one");
      const [event] = await toArray(await agent.run("two"));
      assert.equal(event.line, "claude --resume about-one --");
      assert.equal((await toArray(first))[0].line, "claude --resume old --");
      assert.equal(agent.conversation, "about-two");
    },
  );

  await t.test("a run starts only when the one before has ended", async () => {
    const agent = sandbox.agent("claude");
    const [first, second] = [agent.run("hang", { timeout_ms: 1500 }), agent.run("next")];
    await Promise.allSettled([first, second]);
    const [earlier, later] = (await sandbox.commands.list().all()).slice(-2);
    assert.deepEqual([earlier.info.timed_out, later.id], [true, (await second).command.id]);
  });

  await t.test("a conversation that cannot be found is told of once", async (t) => {
    const proxy = await startProxy(t);
    const agent = proxy.glac.sandboxes.handle(sandbox.id).agent("claude");
    const { command } = await agent.run("nameless");
    await command.wait();
    const error = { code: "not_found", message: "no such command", retryable: false };
    proxy.plan(/\/output/, ({ response }) =>
      response.writeHead(404).end(JSON.stringify({ error })),
    );
    await assert.rejects(agent.run("two"), /conversation is unknown/);
    assert.equal((await toArray(await agent.run("two")))[0].line, "claude --");
  });

  await t.test("a refusal or a failure to start is thrown with its cause", async () => {
    await assert.rejects(sandbox.agent("codex").run("hi"), {
      code: "agent_refused",
      message: /CODEX_API_KEY/,
    });
    await assert.rejects(sandbox.agent("claude").run("crash"), {
      code: "agent_failed",
      message: /9.*out of memory/,
    });
    await assert.rejects(sandbox.agent("claude").run("hi", { cwd: "/none" }), { field: "cwd" });
  });

  await t.test("cancelling sends TERM, and KILL to an agent that lingers", async () => {
    for (const [prompt, graceMs, code] of [
      ["hang", 600_000, 143],
      ["linger", 50, 137],
    ]) {
      const run = await sandbox.agent("claude").run(prompt);
      await run.cancel({ graceMs });
      const { ok, cancelled, exit_code } = await run.wait();
      assert.deepEqual([ok, cancelled, exit_code], [false, true, code]);
    }
  });
});

test("the desktop", async (t) => {
  await install("glac-desktop", DESKTOP);
  const desktop = new Desktop(sandbox);

  await t.test("each action is one verb, and text stays text", async () => {
    await desktop.move(1.4, 2.6);
    await desktop.click(3, 4, { button: "right", count: 2 });
    await desktop.drag(1, 2, 3, 4);
    await desktop.scroll(5, 6, "down");
    await desktop.type("-é $(x)");
    await desktop.press(["ctrl+l", "Return"]);
    assert.deepEqual((await sandbox.files.readText("/tmp/verbs")).trim().split("\n"), [
      "move 1 3|",
      "click 3 4 right 2|",
      "drag 1 2 3 4|",
      "scroll 5 6 down 3|",
      "type|-é $(x)",
      "press ctrl+l Return|",
    ]);
  });

  await t.test("answers are parsed, and a failure has its message", async () => {
    assert.deepEqual(await desktop.size(), { width: 1280, height: 800 });
    assert.deepEqual(await desktop.screenshot(), Uint8Array.of(0x89, 0x50, 0x4e, 0x47));
    await assert.rejects(desktop.launch("nope"), {
      code: "desktop_failed",
      message: /no program nope/,
    });
  });

  await t.test(
    "the viewer's link has a token, and its port joins the awake ones once",
    async () => {
      await desktop.viewerUrl();
      assert.match(
        await desktop.viewerUrl(),
        new RegExp(`//6080-${sandbox.id}\\..*\\?sandbox_token=.`),
      );
      assert.deepEqual([...sandbox.info.awake_ports].sort(), [6080, 9222]);
    },
  );
});
