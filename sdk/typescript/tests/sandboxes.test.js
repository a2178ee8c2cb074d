import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { ApiError, Glac, NotFoundError } from "glac";
import { glac, setting, sharedSandbox, unique } from "./support/common.js";
import { cutAfterBytes, startProxy } from "./support/proxy.js";

const name = unique();
const metadata = { suite: `${name}=a&b 日本` };
const sandbox = await sharedSandbox({ name, metadata });

test("disposing of a sandbox deletes it, and is no error if it has gone", async () => {
  const doomed = await glac.sandboxes.create();
  await doomed[Symbol.asyncDispose]();
  await assert.rejects(doomed.refresh(), NotFoundError);
  await doomed[Symbol.asyncDispose]();
  await assert.rejects(doomed.delete(), NotFoundError);
});

test("a list is filtered by labels and goes through all its pages", async (t) => {
  const proxy = await startProxy(t);
  const second = await glac.sandboxes.create({ metadata });
  t.after(() => second.delete());
  const found = await proxy.glac.sandboxes.list({ metadata, limit: 1 }).all();
  assert.deepEqual(found.map(({ id }) => id).sort(), [sandbox.id, second.id].sort());
  assert.ok(proxy.seen(/cursor=/).length > 0);
});

test("a handle made from a name takes the id once it has read the sandbox", async () => {
  const handle = glac.sandboxes.handle(name);
  assert.throws(() => handle.info, { code: "not_loaded" });
  await handle.refresh();
  assert.equal(handle.id, sandbox.id);
  assert.equal((await glac.sandboxes.get(name)).info.name, name);
});

test("an update leaves an absent or undefined field alone, and clears a null one", async () => {
  await sandbox.update({ sleep_after_seconds: 600 });
  const kept = await sandbox.update({ sleep_after_seconds: undefined, env: { A: "1" } });
  assert.equal(kept.sleep_after_seconds, 600);
  await sandbox.update({ sleep_after_seconds: null });
  assert.equal(sandbox.info.sleep_after_seconds, null);
  assert.deepEqual(sandbox.info.env, { A: "1" });
});

test("a number that JSON would turn into null is refused by name", async () => {
  const refusal = { code: "invalid_argument", message: /`sleep_after_seconds` is NaN/ };
  await assert.rejects(sandbox.update({ sleep_after_seconds: NaN }), refusal);
});

test("a refusal carries its code, field, status and request id", async () => {
  const error = await glac.sandboxes.create({ limits: { vcpus: 0 } }).catch((error) => error);
  assert.ok(error instanceof ApiError);
  assert.deepEqual(
    [error.code, error.field, error.status, error.retryable],
    ["invalid_field", "limits.vcpus", 400, false],
  );
  assert.match(error.request_id, /^[\w.-]+$/);
});

test("checkpoints are turned on by an object or a number, and off by null", async () => {
  const every = async (checkpoint) =>
    (await sandbox.update({ checkpoint })).checkpoint.every_seconds;
  assert.equal(await every({ every_seconds: 600 }), 600);
  assert.equal(await every(300), 300);
  assert.equal(await every(undefined), 300);
  assert.equal((await sandbox.update({ checkpoint: null })).checkpoint, null);
  const refusal = { field: "checkpoint.every_seconds" };
  await assert.rejects(glac.sandboxes.create({ checkpoint: 0 }), refusal);
});

test("misspelt fields reach the server, which names them", async () => {
  await assert.rejects(sandbox.run("true", { timeoutMs: 1 }), /timeoutMs/);
  await assert.rejects(sandbox.files.remove("/none", { recurse: true }), /recurse/);
});

test("an id that would change the route is refused before it is sent", async () => {
  for (const id of ["", ".", "..", undefined, "\ud800"]) {
    await assert.rejects(glac.snapshots.delete(id), { code: "invalid_argument" });
  }
  await assert.rejects(glac.sandboxes.get(`${sandbox.id}/metrics`), ApiError);
});

test("waiting for a sandbox or a template that has failed throws its cause", async (t) => {
  const image = setting("GLAC_TEST_PULLABLE").replace(/\/.*/, `/${unique()}`);
  const failed = await glac.sandboxes.create({ image });
  t.after(() => failed.delete());
  await assert.rejects(failed.wait(), { code: "sandbox_failed", message: /image_pull_failed/ });
  assert.equal(failed.info.status, "failed");

  const { id } = await glac.templates.create({ image });
  t.after(() => glac.templates.delete(id));
  await assert.rejects(glac.templates.wait(id), {
    code: "template_failed",
    message: /pull_failed/,
  });
});

test("a token works as the key, within its scopes", async () => {
  const { token } = await sandbox.token({ scopes: ["exec"] });
  const limited = new Glac({ url: glac.url, key: token }).sandboxes.handle(sandbox.id);
  assert.equal((await limited.run("echo hi")).stdout, "hi\n");
  await assert.rejects(limited.files.list("/"), { name: "AuthError", code: "forbidden" });
});

test("printing a client or a handle does not show the key", () => {
  const shown = inspect([glac, sandbox], { depth: null, showHidden: true });
  assert.ok(!shown.includes(setting("GLAC_API_KEY")));
});

test("followed events come once each across cuts, even after the name has gone", async (t) => {
  const proxy = await startProxy(t);
  const watched = await glac.sandboxes.create({ name: unique() });
  await watched.wait();
  const [first] = await glac.events.list({ sandbox: watched.id }).all();
  const line = Buffer.byteLength(JSON.stringify(first));
  proxy.plan(/events/, cutAfterBytes(line + 10), cutAfterBytes(5));

  const followed = [];
  for await (const event of proxy.glac.events.follow({ sandbox: watched.info.name })) {
    if (followed.push(event) === 1) await watched.delete();
    if (event.type === "sandbox.deleted") break;
  }
  assert.deepEqual(followed, await glac.events.list({ sandbox: watched.id }).all());
  assert.equal(proxy.seen().length, 3);
});

test("aborting ends a stream that is waiting, with the signal's reason", async () => {
  const stop = new AbortController();
  const after = (await glac.events.list({ sandbox: sandbox.id }).all()).at(-1).id;
  const events = glac.events.follow({ sandbox: sandbox.id, after, signal: stop.signal });
  await sandbox.sleep();
  await events.next();
  const waiting = events.next();
  stop.abort(new Error("enough"));
  await assert.rejects(waiting, /enough/);
});
