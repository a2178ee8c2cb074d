// These cubes never boot. The tour in api.test.js has one that serves.

import assert from "node:assert/strict";
import { test } from "node:test";
import { AuthError, NotFoundError } from "glac";
import { absentImage, eventually, glac, toArray, unique } from "./support/common.js";
import { cutAfterBytes, cutBefore, startProxy } from "./support/proxy.js";

const LOGS = /\/logs\?.*follow=true/;
const FAILED = { code: "deploy_failed", message: /image_pull_failed.*absent/ };

const answer =
  (status, code) =>
  ({ response }) =>
    response.writeHead(status).end(code && JSON.stringify({ error: { code, message: code } }));

async function failedCube(t, settings) {
  const all = { image: absentImage(), port: 80, wait: false, ...settings };
  const cube = await glac.cubes.deploy(unique(), all);
  t.after(() => cube[Symbol.asyncDispose]());
  await assert.rejects(cube.wait(), FAILED);
  return cube;
}

test("a deploy by name changes what it names, and throws the version's failure", async (t) => {
  const cube = await failedCube(t, { user: "me", keys: { header: "X-Room" }, checkpoint: 30 });
  await assert.rejects(glac.cubes.deploy(cube.name, { port: 81, user: null }), FAILED);
  const { port, user, checkpoint } = await cube.version(2);
  assert.deepEqual([port, user, checkpoint], [81, null, { every_seconds: 30 }]);
  await assert.rejects(glac.cubes.create(cube.name, { image: "a", port }), { code: "name_taken" });
});

test("a deploy that loses the race to create makes a version", async (t) => {
  const [{ name }, proxy] = [await failedCube(t), await startProxy(t)];
  proxy.plan(/^GET \/v1\/apps\//, answer(404, "not_found"));
  const cube = await proxy.glac.cubes.deploy(name, { image: absentImage(), port: 81, wait: false });
  assert.equal(cube.info.latest, 2);
});

test("a followed log has each line once, and ends with its cube", async (t) => {
  const [cube, proxy] = [await failedCube(t), await startProxy(t)];
  await assert.rejects(cube.deploy(), FAILED);
  await eventually(async () => (await cube.logs().all()).length >= 4);
  const kept = await cube.logs({ limit: 3 }).all();
  assert.deepEqual(await cube.logs({ tail: 3, limit: 2 }).all(), kept.slice(-3));
  assert.deepEqual(await cube.logs({ cursor: kept[0].id, limit: 2 }).all(), kept.slice(1));

  proxy.plan(LOGS, cutAfterBytes(300), cutBefore);
  const lines = (await proxy.glac.cubes.get(cube.id)).followLogs();
  for (const line of kept) assert.deepEqual((await lines.next()).value, line);
  assert.match(proxy.seen(LOGS)[2].line, /cursor=/);
  await cube.delete();
  assert.deepEqual(await toArray(lines), []);
  await assert.rejects(cube.refresh(), NotFoundError);
});

test("following from now keeps its place, and tells of a revoked key", async (t) => {
  const [{ id }, proxy] = [await failedCube(t), await startProxy(t)];
  const cube = await proxy.glac.cubes.get(id);
  proxy.plan(LOGS, cutBefore, answer(200));
  proxy.plan(new RegExp(`${id}$`), answer(401, "unauthorized"));
  await assert.rejects(toArray(cube.followLogs({ tail: 0 })), AuthError);
  const [first, second] = proxy.seen(LOGS);
  assert.equal(first.line, second.line);
  assert.match(first.line, /cursor=/);
});

test("a failed deployment throws its cause", async () => {
  const apps = () => [{ name: unique(), image: absentImage(), port: 80 }];
  await assert.rejects(glac.deployments.create({ apps: apps() }), FAILED);
  const { id } = await glac.deployments.create({ apps: apps(), wait: false });
  await assert.rejects(glac.deployments.wait(id), FAILED);
});
