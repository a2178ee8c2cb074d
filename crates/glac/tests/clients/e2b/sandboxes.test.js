import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { ALL_TRAFFIC, FileType, Sandbox } from "e2b";

for (const name of ["API_URL", "SANDBOX_URL", "VOLUME_API_URL", "DOMAIN"]) {
  assert.ok(process.env.GLAC_API_URL.endsWith(process.env[`E2B_${name}`]));
}

const sandbox = await Sandbox.create({ envs: { OF_SANDBOX: "1" }, timeoutMs: 900_000 });
const { commands, files, pty } = sandbox;
after(() => sandbox.kill());

async function until(holds) {
  for (const deadline = Date.now() + 60_000; !(await holds()); await setTimeout(100)) {
    assert.ok(Date.now() < deadline);
  }
}

test("a sandbox is listed, paused, connected to, copied and timed out", async () => {
  const metadata = { "a b": `c&d=%${randomUUID()}` };
  const own = await Sandbox.create({ metadata, allowInternetAccess: false });
  const [listed] = await Sandbox.list({ query: { metadata } }).nextItems();
  assert.deepEqual([listed.sandboxId, listed.metadata], [own.sandboxId, metadata]);
  await own.updateNetwork({ denyOut: [ALL_TRAFFIC], allowOut: ["192.0.2.1"] });
  assert.deepEqual((await own.getInfo()).network.allowOut, ["192.0.2.1"]);
  await own.commands.run("echo kept >/dev/shm/kept");

  assert.deepEqual([await own.pause(), await own.pause(), await own.isRunning()], [true, false, false]);
  const { snapshotId } = await (await Sandbox.connect(own.sandboxId)).createSnapshot();
  assert.equal((await own.listSnapshots().nextItems())[0].snapshotId, snapshotId);
  for (const copy of [await Sandbox.create(snapshotId), ...(await own.fork())]) {
    assert.equal(await copy.files.read("/dev/shm/kept"), "kept\n");
    await copy.kill();
  }
  assert.ok(await Sandbox.deleteSnapshot(snapshotId));

  await own.setTimeout(1000);
  await until(async () => !(await own.isRunning()));
  assert.equal(await Sandbox.kill(own.sandboxId), false);
});

test("commands run, fail, take input, and are found again and killed", async () => {
  assert.equal((await commands.run("echo $USER $PWD $OF_SANDBOX")).stdout, "user /home/user 1\n");
  await assert.rejects(commands.run("echo oops >&2; exit 3"), { exitCode: 3, stderr: "oops\n" });
  await assert.rejects(commands.run("sleep 1000", { timeoutMs: 1000 }), { name: "TimeoutError" });

  const started = await commands.run("cat", { background: true, stdin: true });
  await started.disconnect();
  assert.ok((await commands.list()).some(({ pid }) => pid === started.pid));
  const again = await commands.connect(started.pid);
  await commands.sendStdin(started.pid, "fed");
  await commands.closeStdin(started.pid);
  assert.equal((await again.wait()).stdout, "fed");

  const { pid } = await commands.run("sleep 1000", { background: true });
  assert.deepEqual([await commands.kill(pid), await commands.kill(pid)], [true, false]);
  await until(async () => (await commands.run("true")) && (await sandbox.getMetrics())[0]?.memUsed);
});

test("a terminal is resized and typed in", async () => {
  let shown = "";
  const onData = (bytes) => void (shown += Buffer.from(bytes));
  const terminal = await pty.create({ cols: 80, rows: 24, onData });
  await pty.resize(terminal.pid, { cols: 100, rows: 30 });
  await pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(shown, /30 100/);
  assert.equal(await pty.kill(terminal.pid), false);
});

test("files are written, read, listed, watched, signed for, moved and removed", async () => {
  const [content, events] = [randomBytes(700_000), []];
  assert.deepEqual([await files.makeDir("/srv/js"), await files.makeDir("/srv/js")], [true, false]);
  const watcher = await files.watchDir("/srv/js", ({ type, name }) => void events.push(`${type} ${name}`));
  await files.write("/srv/js/é", new Blob([content]));
  await until(() => events.length >= 2);
  await watcher.stop();
  assert.deepEqual(events, ["create é", "write é"]);

  await files.write(["a", "b"].map((name) => ({ path: `/srv/js/deep/${name}`, data: name })));
  await files.write("/srv/js/gzip", new Blob([content]).stream(), { gzip: true });
  assert.ok(content.equals(await files.read("/srv/js/gzip", { format: "bytes" })));
  const paths = (await files.list("/srv/js", { depth: 2 })).map(({ path }) => path.slice(8));
  assert.deepEqual(paths, ["deep", "deep/a", "deep/b", "gzip", "é"]);
  const { type, size } = await files.rename("/srv/js/é", "moved/é");
  assert.deepEqual([type, size], [FileType.FILE, content.length]);
  assert.equal((await files.getInfo("/home/user/moved")).owner, "user");

  const body = new FormData();
  body.append("file", new Blob(["signed"]));
  assert.ok((await fetch(await sandbox.uploadUrl("sent"), { method: "POST", body })).ok);
  const url = await sandbox.downloadUrl("sent", { useSignatureExpiration: 60 });
  assert.equal(await (await fetch(url)).text(), "signed");
  await files.remove("/srv/js");
  assert.equal(await files.exists("/srv/js"), false);
});

test("code keeps its variables, and has results and errors", async (t) => {
  const lab = await Interpreter.create();
  t.after(() => lab.kill());
  assert.deepEqual((await lab.runCode("x = 42; print(x)")).logs.stdout, ["42\n"]);
  const silent = lab.runCode("import time; time.sleep(1000)", { timeoutMs: 2000 });
  await assert.rejects(silent, { name: "TimeoutError", message: /timeoutMs/ });
  assert.equal((await lab.runCode("x + 1")).text, "43");
  assert.equal((await lab.runCode("1 / 0")).error.name, "ZeroDivisionError");
  assert.deepEqual((await lab.listCodeContexts()).map(({ id }) => id), ["default"]);
});
