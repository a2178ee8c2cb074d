import assert from "node:assert/strict";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { Glac } from "glac";
import { serve, temporaryFolder } from "./support/common.js";

/** Gives the test an environment that leads only to a folder of its own. */
async function isolate(t) {
  const folder = await temporaryFolder(t);
  await mkdir(join(folder, "glac"));
  const original = process.env;
  process.env = { XDG_CONFIG_HOME: folder, GLAC_DATA_DIR: folder };
  t.after(() => (process.env = original));
  return (name, text) => writeFile(join(folder, name), text);
}

/** A server whose health tells what it was asked, and with which key. */
async function echo(t) {
  const served = await serve(({ url, headers }, response) =>
    response.end(JSON.stringify({ url, key: headers.authorization.replace("Bearer ", "") })),
  );
  t.after(served.close);
  return served;
}

async function found(options) {
  const glac = new Glac(options);
  return [glac.url, (await glac.health()).key];
}

test("each source comes before the next, and a stored key goes only to its own URL", async (t) => {
  const write = await isolate(t);
  const [{ url: local }, { url: stored }, { url: other }] = [
    await echo(t),
    await echo(t),
    await echo(t),
  ];
  await write("admin.key", "admin\n");
  await write("url", `${local.replace("127.0.0.1", "0.0.0.0")}\n`);
  assert.deepEqual(await found(), [local, "admin"]);

  await write("glac/client.toml", `version = 1\nurl = "${stored}"\nkey = 'stored'\n`);
  assert.deepEqual(await found(), [stored, "stored"]);
  assert.deepEqual(await found({ key: "given" }), [stored, "given"]);
  assert.deepEqual(await found({ url: `${stored}/` }), [stored, "stored"]);
  assert.deepEqual(await found({ url: local.replace("127.0.0.1", "localhost") }), [local, "admin"]);
  assert.throws(() => new Glac({ url: other }), {
    code: "invalid_settings",
    message: /no key for/,
  });

  Object.assign(process.env, { GLAC_API_URL: other, GLAC_API_KEY: "variable" });
  assert.deepEqual(await found(), [other, "variable"]);
  assert.deepEqual(await found({ url: local, key: "given" }), [local, "given"]);
});

test("the server's file names its data folder", async (t) => {
  const write = await isolate(t);
  const { url } = await echo(t);
  const folder = process.env.GLAC_DATA_DIR;
  await write("glac.toml", `data_dir = ${JSON.stringify(folder)}`);
  await write("url", url);
  Object.assign(process.env, { GLAC_DATA_DIR: "", GLAC_CONFIG: join(folder, "glac.toml") });
  assert.throws(() => new Glac(), /no API key.*admin\.key.*glac serve/);
  await write("admin.key", "admin");
  assert.deepEqual(await found(), [url, "admin"]);
});

test("bad settings are named, and no secret is quoted", async (t) => {
  const write = await isolate(t);
  const { url } = await echo(t);
  await write("glac/client.toml", 'version = 1\nkey = "hunter2');
  for (const [options, pattern] of [
    [{}, /client\.toml is damaged/],
    [{ url: "localhost:1", key: "k" }, /not a server's URL/],
    [{ url: `${url}?a=b`, key: "k" }, /not a server's URL/],
    [{ url: url.replace("//", "//me:hunter2@"), key: "k" }, /no user or password/],
    [{ url, key: "hunter2 x" }, /holds spaces/],
    [{ url, key: "" }, /is empty/],
    [{ url, key: "k", patienceMs: NaN }, /patienceMs/],
  ]) {
    assert.throws(
      () => new Glac(options),
      ({ message }) => pattern.test(message) && !/hunter2/.test(message),
    );
  }
});

test("a server may be below a path", async (t) => {
  const { url } = await echo(t);
  assert.equal((await new Glac({ url: `${url}/glac/`, key: "k" }).health()).url, "/glac/healthz");
});

test("the proxy variables apply to other servers, but not to loopback", async (t) => {
  await isolate(t);
  const [proxy, direct] = [await echo(t), await echo(t)];
  Object.assign(process.env, { http_proxy: proxy.url, https_proxy: proxy.url });
  const asked = async (url) => (await new Glac({ url, key: "k", patienceMs: 0 }).health()).url;
  assert.equal(await asked(direct.url), "/healthz");
  // The test's proxy answers these itself, so the name is never looked up.
  assert.equal(await asked("http://glac.test"), "http://glac.test/healthz");
  const tunnels = [];
  proxy.server.on("connect", ({ url }, socket) => tunnels.push(url) && socket.destroy());
  await assert.rejects(asked("https://glac.test"), { name: "ConnectionError" });
  assert.deepEqual(tunnels, ["glac.test:443"]);
});
