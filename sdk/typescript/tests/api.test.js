// A tour of the whole API, through a proxy that records which operations the SDK has carried out.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { get } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { AuthError, Glac, NotFoundError } from "glac";
import { absentImage, eventually, setting, temporaryFolder, unique } from "./support/common.js";
import { startProxy } from "./support/proxy.js";

const includes = async (listing, key, value) =>
  assert.ok(
    (await listing.all()).some((item) => item[key] === value),
    `${value} is not listed`,
  );

/** What a single machine refuses to have done to it. */
const FOR_CLUSTERS = ["drain", "readmit", "remove"];

async function operator(glac) {
  const name = unique();
  assert.equal((await glac.health()).status, "ok");
  assert.match(await glac.metrics(), /^# TYPE /m);
  const [host] = await glac.hosts.list().all();
  assert.ok(host.cores > 0);
  assert.equal((await glac.hosts.get(host.name)).status, "ready");
  for (const action of FOR_CLUSTERS) {
    await assert.rejects(glac.hosts[action](host.name), { code: "in_use" });
  }
  assert.deepEqual(Object.keys(await glac.updatePrices({})), Object.keys(await glac.prices()));

  await glac.plans.create({ name, max_vcpus: 1, max_memory_bytes: 2 ** 30 });
  await glac.plans.update(name, { max_vcpus: 2 });
  assert.equal((await glac.plans.get(name)).max_vcpus, 2);
  await includes(glac.plans.list(), "name", name);
  await glac.accounts.create({ name });
  await glac.accounts.update(name, { plan: name });
  assert.equal((await glac.accounts.get(name)).plan, name);
  await includes(glac.accounts.list(), "name", name);
  await glac.projects.create({ name, account: name });
  await glac.projects.update(name, { spend_cap_usd: 5 });
  await includes(glac.projects.list(), "name", name);
  assert.deepEqual(await glac.projects.usage(name), []);

  const { id, key } = await glac.keys.create(name, { name: "ci" });
  await includes(glac.keys.list(name), "id", id);
  const tenant = new Glac({ url: glac.url, key });
  assert.equal((await tenant.project()).spend_cap_usd, 5);
  await tenant.updateProject({ spend_cap_usd: null });
  assert.equal((await glac.projects.get(name)).spend_cap_usd, null);
  assert.deepEqual(await tenant.usage({ from: new Date(Date.now() - 1e6), group_by: "day" }), []);
  await assert.rejects(tenant.plans.get(name), AuthError);

  await glac.keys.delete(name, id);
  await assert.rejects(tenant.project(), { name: "AuthError", status: 401 });
  await glac.projects.delete(name);
  await glac.accounts.delete(name);
  await glac.plans.delete(name);
}

async function credentials(glac) {
  const name = unique();
  await glac.secrets.set(name, "hidden");
  await includes(glac.secrets.list(), "name", name);
  const result = await glac.run("echo $TOKEN; cat", { secret_env: { TOKEN: name }, stdin: "in" });
  assert.equal(result.stdout, "hidden\nin");
  await glac.secrets.delete(name);

  const { x } = generateKeyPairSync("ed25519").publicKey.export({ format: "jwk" });
  const blob = Buffer.concat([
    Buffer.from("\0\0\0\vssh-ed25519\0\0\0 "),
    Buffer.from(x, "base64url"),
  ]);
  const { id } = await glac.sshKeys.create({
    public_key: `ssh-ed25519 ${blob.toString("base64")}`,
  });
  assert.match((await glac.sshKeys.get(id)).fingerprint, /^SHA256:/);
  await includes(glac.sshKeys.list(), "id", id);
  await glac.sshKeys.delete(id);
}

async function images(glac, t) {
  const name = `${unique()}/tool:v1`;
  const imported = await glac.images.import(name, setting("GLAC_TEST_ARCHIVE"));
  assert.equal((await glac.images.get(name)).digest, imported.digest);
  await includes(glac.images.list(), "name", imported.name);
  await glac.images.delete(name);
  await assert.rejects(glac.images.get(name), NotFoundError);

  // Other suites pull this image too, so it is left where it is.
  assert.equal((await glac.images.pull(setting("GLAC_TEST_PULLABLE"))).source, "pulled");
  const missing = setting("GLAC_TEST_PULLABLE").replace(/\/.*/, `/${unique()}`);
  await assert.rejects(glac.images.pull(missing), { code: "image_pull_failed" });

  const folder = await temporaryFolder(t);
  await writeFile(join(folder, "main.py"), "print(42)");
  const tar = execFileSync("tar", ["-c", "-C", folder, "main.py"]);
  const upload = await glac.uploads.create(tar);
  assert.ok(upload.digest.endsWith(createHash("sha256").update(tar).digest("hex")));
  assert.deepEqual(await glac.uploads.get(upload.digest), upload);
}

async function templates(glac) {
  const { id } = await glac.templates.create({ name: unique() });
  assert.equal((await glac.templates.wait(id)).status, "ready");
  assert.equal((await glac.templates.get(id)).id, id);
  assert.equal(typeof (await glac.templates.logs(id)), "string");
  await includes(glac.templates.list(), "id", id);
  await glac.templates.delete(id);
}

async function storage(glac) {
  const [name, size_bytes] = [unique(), 16 * 2 ** 20];
  const { drives, volumes } = glac;
  const { id } = await drives.create({ name, size_bytes });
  const write =
    "mountpoint -q /drive && mountpoint -q /volume && echo kept | tee /drive/a /volume/a";
  const result = await glac.run(write, {
    drives: [{ name, path: "/drive" }],
    volumes: [{ name, path: "/volume", size_bytes }],
  });
  assert.equal(result.stdout, "kept\n");
  for (const kind of [drives, volumes])
    await eventually(async () => !(await kind.get(name)).sandbox);

  const fork = await drives.fork(name, { durability: "sync" });
  assert.deepEqual([fork.forked_from, fork.durability], [id, "sync"]);
  const grown = await drives.update(fork.id, { size_bytes: 2 * size_bytes });
  assert.equal(grown.size_bytes, 2 * size_bytes);
  await drives.delete(fork.id);
  for (const kind of [drives, volumes]) {
    await includes(kind.list(), "name", name);
    await kind.delete(name);
    await assert.rejects(kind.get(name), NotFoundError);
  }
}

async function sandboxes(glac, t) {
  const sandbox = await glac.sandboxes.create({ stop: { grace_ms: 0 } });
  t.after(() => sandbox[Symbol.asyncDispose]());
  const { files } = sandbox;
  await includes(glac.sandboxes.list(), "id", sandbox.id);
  assert.equal((await sandbox.update({ env: { A: "b" } })).env.A, "b");
  assert.equal((await sandbox.run("echo $A")).stdout, "b\n");
  assert.match(await sandbox.url(80, { token: true }), /\/\/80-sbx-.*\?sandbox_token=./);
  assert.ok((await sandbox.metrics()).at(-1).memory_bytes > 0);

  await files.mkdir("/srv/a");
  const changes = await files.watch("/srv/a");
  await files.write("/srv/a/one", "kept");
  assert.deepEqual((await changes.next()).value, { type: "created", path: "/srv/a/one" });
  await changes.return();
  await files.move("/srv/a/one", "/srv/a/two");
  await files.symlink("/srv/a/link", "two");
  await files.setAttributes("/srv/a/two", { mode: "0600" });
  assert.equal((await files.stat("/srv/a/two")).mode, "0600");
  await files.remove("/srv/a/link");
  assert.equal((await files.list("/srv/a")).length, 1);

  const command = await sandbox.exec("cat", { open_stdin: true });
  await command.write("x");
  await includes(sandbox.commands.list(), "id", command.id);
  await command.kill();
  assert.equal((await command.result()).exit_code, 143);
  assert.equal((await (await sandbox.terminal({ command: "exit 3" })).wait()).exit_code, 3);

  const snapshot = await sandbox.snapshot();
  assert.equal((await glac.snapshots.get(snapshot.id)).sandbox, sandbox.id);
  await includes(glac.snapshots.list(), "id", snapshot.id);
  await glac.snapshots.delete(snapshot.id);
  const [copy] = await sandbox.fork();
  assert.equal(await copy.files.readText("/srv/a/two"), "kept");
  await copy.delete();

  assert.equal((await sandbox.sleep()).status, "sleeping");
  assert.equal((await sandbox.restart()).status, "running");
  assert.equal((await sandbox.refresh()).id, sandbox.id);
  await includes(glac.events.list({ sandbox: sandbox.id }), "type", "sandbox.created");
}

async function cubes(glac, t) {
  const name = unique();
  const settings = {
    image: setting("GLAC_TEST_PULLABLE"),
    command: "echo hello >/index.html; exec httpd -f -h /",
    port: 80,
    limits: { memory_bytes: 128 * 2 ** 20 },
    stop: { grace_ms: 0 },
  };
  const { id } = await glac.deployments.create({ apps: [{ name, ...settings }] });
  const cube = await glac.cubes.get(name);
  t.after(() => cube.delete());
  assert.equal((await glac.deployments.get(id)).apps[0].id, cube.id);
  await includes(glac.cubes.list(), "name", name);

  const headers = { host: new URL(cube.url).host };
  const [answer] = await once(get(setting("GLAC_API_URL"), { headers, agent: false }), "response");
  assert.equal(answer.resume().statusCode, 200);
  for await (const { request, instance } of cube.followLogs()) {
    if (!request) continue;
    await includes(cube.instances(), "id", instance);
    break;
  }
  await eventually(async () => (await cube.metrics()).requests === 1);

  const failing = { image: absentImage(), port: 80 };
  await assert.rejects(cube.deploy(failing), { code: "deploy_failed" });
  await includes(cube.versions(), "status", "failed");
  assert.equal(
    (await cube.rollback({ version: 1 })).version,
    (await cube.wait({ version: 1 })).number,
  );
  await (await glac.cubes.create(unique(), failing)).delete();
}

async function code(glac, t) {
  const sandbox = await glac.sandboxes.create({ image: "glac/code", stop: { grace_ms: 0 } });
  t.after(() => sandbox[Symbol.asyncDispose]());
  assert.equal((await sandbox.runCode("6 * 7")).text, "42");
  await includes(sandbox.contexts.list(), "name", "default");
  assert.equal((await sandbox.contexts.interrupt()).busy, false);
  await sandbox.contexts.delete("default");
}

test(
  "the SDK carries out every operation in the OpenAPI document",
  { concurrency: true },
  async (t) => {
    const proxy = await startProxy(t);
    const parts = [operator, credentials, images, templates, storage, cubes, sandboxes, code];
    await Promise.all(parts.map((part) => t.test(part.name, (t) => part(proxy.glac, t))));

    const { paths } = JSON.parse(
      await readFile(join(setting("GLAC_TEST_REPO"), "docs/openapi.json")),
    );
    const lacking = Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods)
        .filter(([method]) => {
          const route = `^${method.toUpperCase()} ${path.replace(/\{\w+\}/g, "[^/?]+")}($|\\?)`;
          return !proxy.seen(new RegExp(route)).some(({ status }) => status < 300);
        })
        .map(([, { operationId }]) => operationId),
    );
    assert.deepEqual(
      lacking.sort(),
      FOR_CLUSTERS.map((action) => `${action}_host`),
    );
  },
);
