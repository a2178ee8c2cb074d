import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { test } from "node:test";
import { eventually, readUntil, sharedSandbox, toArray, unique } from "./support/common.js";
import { cutAfter, cutAfterBytes, cutBefore, refuse, startProxy } from "./support/proxy.js";

const sandbox = await sharedSandbox({ stop: { grace_ms: 0 } });

async function proxied(t) {
  const proxy = await startProxy(t);
  return [proxy, proxy.glac.sandboxes.handle(sandbox.id)];
}

test("an exit code is a result, with both streams", async () => {
  const result = await sandbox.run("echo $A $PWD; echo no >&2; exit 3", {
    env: { A: "é" },
    cwd: "/srv",
  });
  assert.deepEqual([result.exit_code, result.stdout, result.stderr], [3, "é /srv\n", "no\n"]);
});

test("input and output can each be text, bytes or base64", async () => {
  const bytes = new Uint8Array(randomBytes(20_000));
  const cat = async (options) => (await sandbox.run(["cat"], options)).stdout;
  assert.deepEqual(await cat({ stdin: bytes, encoding: "bytes" }), bytes);
  assert.deepEqual(await cat({ stdin: "é", encoding: "bytes" }), Uint8Array.of(0xc3, 0xa9));
  assert.equal(await cat({ stdin: Buffer.from("\ufeffé") }), "\ufeffé");
  assert.equal(await cat({ stdin: "/w==", encoding: "base64", onStdout() {} }), "/w==");
});

test("callbacks get the output while the command runs", async () => {
  const go = `/tmp/${unique()}`;
  const heard = [];
  const result = await sandbox.run(
    `printf a; until [ -e ${go} ]; do sleep 0.05; done; printf b >&2`,
    {
      onStdout: (text) => heard.push(text) && sandbox.files.write(go, ""),
      onStderr: (text) => heard.push(text.toUpperCase()),
    },
  );
  assert.deepEqual(heard, ["a", "B"]);
  assert.deepEqual([result.stdout, result.stderr, result.exit_code], ["a", "b", 0]);
});

test("a run is carried out once, whatever happens to its connection", async (t) => {
  const [proxy, handle] = await proxied(t);
  const log = `/tmp/${unique()}`;
  proxy.plan(/\/run/, refuse(), cutBefore, cutAfter, cutAfterBytes(5));
  assert.equal((await handle.run(`echo ran >>${log}; cat ${log}`)).stdout, "ran\n");
  assert.equal(await sandbox.files.readText(log), "ran\n");
  assert.equal(proxy.seen().length, 5);
});

test("a signal and a one-off run are repeated after a refusal, but not after a cut", async (t) => {
  const [proxy, handle] = await proxied(t);
  const command = await handle.exec(["sleep", "1000"]);
  proxy.plan(/kill/, refuse(), cutAfter);
  await assert.rejects(command.kill("KILL"), {
    name: "ConnectionError",
    code: "connection_broken",
  });
  assert.equal((await command.wait()).signal, 9);
  proxy.plan(/v1\/run/, refuse(), cutBefore);
  await assert.rejects(proxy.glac.run("true"), { code: "connection_broken" });
  assert.equal(proxy.seen(/kill|v1\/run/).length, 4);
});

test("output resumes by position after cuts", async (t) => {
  const [proxy, handle] = await proxied(t);
  const command = await handle.exec("seq 60000 | sed s/$/é/");
  proxy.plan(/output/, cutAfterBytes(200_000), refuse(), cutAfterBytes(7), cutAfterBytes(200_000));
  const expected = Array.from({ length: 60000 }, (_, index) => `${index + 1}é\n`).join("");
  assert.equal((await toArray(command)).map(({ text }) => text).join(""), expected);
  assert.equal(proxy.seen(/output/).length, 5);
});

test("output can be read from a position, and without waiting for more", async () => {
  const command = await sandbox.exec("printf abcdef; exec sleep 1000");
  await readUntil(command, /abcdef/);
  const again = sandbox.commands.handle(command.id);
  const [piece, ...more] = await toArray(again.output({ offset: 4, follow: false }));
  assert.deepEqual([piece.offset, piece.text, more], [4, "ef", []]);
  await again.kill();
});

test("a handle on the service keeps to the run that it first found", async (t) => {
  const [proxy, handle] = await proxied(t);
  const { info } = await sandbox.exec("echo first");
  proxy.plan(/exec\/service/, ({ response }) => response.end(JSON.stringify(info)));
  assert.equal(
    (await handle.commands.handle("service").result({ onStdout() {} })).stdout,
    "first\n",
  );
});

test("each byte of input arrives once and in order, across cuts", async (t) => {
  const [proxy, handle] = await proxied(t);
  const command = await handle.exec(["cat"], { stdin: "é0", open_stdin: true });
  proxy.plan(/stdin/, cutAfter, cutBefore, cutAfter, refuse());
  proxy.plan(/close=true/, cutAfter);
  await Promise.all([
    command.write("1"),
    command.write(Readable.from(["2", Buffer.from("3")])),
    command.write(new Blob(["4"]), { close: true }),
  ]);
  assert.equal((await command.result()).stdout, "é01234");
  await assert.rejects(command.write("late"), { code: "command_ended" });
});

test("a handle that cannot know the input's position does not repeat a write", async (t) => {
  const [proxy, handle] = await proxied(t);
  const { id } = await sandbox.exec(["cat"], { stdin: "a", open_stdin: true });
  const command = await handle.commands.get(id);
  proxy.plan(/stdin/, cutAfter);
  await assert.rejects(command.write("b"), { code: "connection_broken" });
  await command.closeStdin();
  assert.equal((await command.result()).stdout, "ab");
});

test("aborting a run stops the waiting, and leaves the command running", async () => {
  const stop = new AbortController();
  const line = `sleep 1000 # ${unique()}`;
  const running = sandbox.run(line, { signal: stop.signal });
  const find = async () =>
    (await sandbox.commands.list().all()).find(({ info }) => info.command === line);
  await eventually(find);
  stop.abort();
  await assert.rejects(running, { name: "AbortError" });
  assert.equal((await find()).info.status, "running");
  await assert.rejects(sandbox.run("true", { signal: stop.signal }), { name: "AbortError" });
});

test("a terminal takes keys and sizes, and tells how its command ended", async () => {
  const terminal = await sandbox.terminal({ command: ["sh"], cols: 90, rows: 20 });
  terminal.write("stty size\n");
  await readUntil(terminal, /20 90/);
  terminal.resize(100, 30);
  terminal.write(Buffer.from("stty size; exit 7\n"));
  await readUntil(terminal, /30 100/);
  assert.equal((await terminal.wait()).exit_code, 7);
  assert.throws(() => terminal.resize(0, NaN), { code: "invalid_argument" });
});

test("a terminal joins again after a cut, with no output lost or repeated", async (t) => {
  const [proxy, handle] = await proxied(t);
  const terminal = await handle.terminal({ command: "stty -echo; echo one; read a; echo $a" });
  const before = await readUntil(terminal, /one\r\n/);
  proxy.cutSockets();
  await eventually(() => proxy.seen(/\/tty/).length === 2);
  terminal.write("two\n");
  const rest = (await toArray(terminal)).map(({ text }) => text).join("");
  assert.equal(before + rest, "one\r\ntwo\r\n");
});

test("closing a terminal ends its loops and leaves its command to be attached again", async () => {
  const terminal = await sandbox.terminal({ command: "echo ready; read a; exit $a" });
  await readUntil(terminal, /ready/);
  const reading = toArray(terminal);
  await terminal[Symbol.asyncDispose]();
  await reading;
  await assert.rejects(terminal.wait(), { code: "terminal_closed" });

  const again = await sandbox.commands.handle(terminal.id).attach();
  await readUntil(again, /ready/);
  again.write("5\n");
  assert.equal((await again.wait()).exit_code, 5);
});

test("a terminal that cannot be attached says why", async () => {
  await assert.rejects((await sandbox.exec("true")).attach(), /without `tty`/);
  const missing = sandbox.commands.handle(`exe-${"0".repeat(20)}`);
  await assert.rejects(missing.attach(), { name: "NotFoundError" });
});
