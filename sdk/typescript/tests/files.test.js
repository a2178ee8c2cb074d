import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import { test } from "node:test";
import { NotFoundError } from "glac";
import {
  ODD_NAME,
  readUntil,
  sharedSandbox,
  temporaryFolder,
  toArray,
  unique,
} from "./support/common.js";
import { cutAfter, cutAfterBytes, cutBefore, refuse, startProxy } from "./support/proxy.js";

const sandbox = await sharedSandbox();
const { files } = sandbox;
const large = randomBytes(3_000_000);
await files.write("/srv/large", large);

const fresh = () => `/srv/${unique()}`;

async function proxied(t) {
  const proxy = await startProxy(t);
  return [proxy, proxy.glac.sandboxes.handle(sandbox.id).files];
}

test("an odd name is the same name in the guest", async () => {
  const folder = fresh();
  await files.write(`${folder}/${ODD_NAME}`, "\ufeff内容");
  assert.equal((await sandbox.run(["cat", `${folder}/${ODD_NAME}`])).stdout, "\ufeff内容");
  assert.equal((await files.list(folder))[0].name, ODD_NAME);
  assert.equal(await files.readText(`${folder}/${ODD_NAME}`), "\ufeff内容");
  await files.remove(folder, { recursive: true });
  await assert.rejects(files.stat(folder), NotFoundError);
});

test("every kind of content is written as its bytes", async () => {
  const path = fresh();
  for (const content of [
    Buffer.from("xabcx").subarray(1, 4),
    new TextEncoder().encode("abc").buffer,
    new Blob(["a", "bc"]),
    new Blob(["abc"]).stream(),
    Readable.from(["a", Buffer.alloc(0), Buffer.from("bc")]),
  ]) {
    await files.write(path, "");
    await files.write(path, content);
    assert.equal(await files.readText(path), "abc");
  }
  await assert.rejects(files.write(path, { a: 1 }), { code: "invalid_argument" });
});

test("a part of a file can be read and written, and there is nothing past its end", async () => {
  const path = fresh();
  await files.write(path, "0123456789");
  await files.write(path, "ab", { offset: 3 });
  assert.equal(await files.readText(path, { offset: 2, length: 4 }), "2ab5");
  assert.equal(await files.readText(path, { offset: 8, length: 100 }), "89");
  assert.equal(await files.readText(path, { offset: 10 }), "");
  assert.deepEqual(await toArray(files.readStream(path, { offset: 11 })), []);
  await assert.rejects(files.read(path, { offset: -1 }), /`offset` is -1/);
});

test("a call acts with the rights of its user", async () => {
  const path = fresh();
  await files.write(path, "private", { mode: "0600" });
  await assert.rejects(files.read(path, { user: "nobody" }), { code: "permission_denied" });
  await assert.rejects(files.write(path, large, { user: "nobody" }), { code: "permission_denied" });
});

test("a local file is sent again from its start after a cut, with its mode", async (t) => {
  const [proxy, through] = await proxied(t);
  const [local, path] = [join(await temporaryFolder(t), ODD_NAME), fresh()];
  await fs.writeFile(local, large, { mode: 0o700 });
  proxy.plan(/PUT/, cutBefore, refuse());
  assert.equal((await through.upload(local, path)).mode, "0700");
  assert.ok(large.equals(await files.read(path)));
});

test("an upload gives up after three cuts, and a stream after one", async (t) => {
  const [proxy, through] = await proxied(t);
  proxy.plan(/PUT/, ...Array(4).fill(cutBefore));
  await assert.rejects(through.write(fresh(), "a"), { code: "connection_broken" });
  await assert.rejects(through.write(fresh(), Readable.from(["a"])), { code: "connection_broken" });
  assert.equal(proxy.seen().length, 4);
});

test("a source that fails throws its own error, and changes nothing", async (t) => {
  const path = fresh();
  await files.write(path, "old");
  async function* failing() {
    yield "half";
    throw new RangeError("the source failed");
  }
  await assert.rejects(files.write(path, failing()), RangeError);
  await assert.rejects(files.upload(join(await temporaryFolder(t), "none"), path), {
    code: "ENOENT",
  });
  assert.equal(await files.readText(path), "old");
});

test("a folder is uploaded with its files, empty folders and symlinks", async (t) => {
  const [local, path] = [await temporaryFolder(t), fresh()];
  await fs.mkdir(join(local, "deep/empty"), { recursive: true });
  await fs.symlink("deep/0", join(local, "link"));
  const names = Array.from({ length: 12 }, (_, index) => `deep/${index}`);
  for (const name of names) await fs.writeFile(join(local, name), name);

  assert.equal((await files.upload(local, path)).type, "directory");
  const { stdout } = await sandbox.run("find . -mindepth 1 -printf '%P %y\\n'", { cwd: path });
  const expected = ["deep d", "deep/empty d", "link l", ...names.map((name) => `${name} f`)];
  assert.deepEqual(stdout.trim().split("\n").sort(), expected.sort());
  assert.equal(await files.readText(`${path}/link`), "deep/0");
});

test("a download resumes by position after cuts", async (t) => {
  const [proxy, through] = await proxied(t);
  const local = join(await temporaryFolder(t), ODD_NAME);
  proxy.plan(/files\?/, cutAfterBytes(1_000_000), refuse(), cutAfterBytes(1_000_000));
  await through.download("/srv/large", local);
  assert.ok(large.equals(await fs.readFile(local)));
  assert.match(proxy.seen(/files\?/).at(-1).headers.range, /^bytes=[1-9]\d*-$/);

  proxy.plan(/files\?/, cutAfterBytes(500_000));
  const part = await toArray(through.readStream("/srv/large", { offset: 7, length: 900_000 }));
  assert.ok(large.subarray(7, 900_007).equals(Buffer.concat(part)));
});

test("a download reads a link that leads nowhere in /proc, and keeps a local link", async (t) => {
  const [folder, path] = [await temporaryFolder(t), fresh()];
  await files.write(path, "unlinked");
  const holder = await sandbox.exec(`exec 3<${path}; rm ${path}; echo $$; exec sleep 1000`);
  t.after(() => holder.kill());
  const pid = (await readUntil(holder, /\n/)).trim();
  await fs.writeFile(join(folder, "file"), "old");
  await fs.symlink("file", join(folder, "link"));
  await files.download(`/proc/${pid}/fd/3`, join(folder, "link"));
  assert.equal(await fs.readFile(join(folder, "file"), "utf8"), "unlinked");
});

test("downloads side by side do not disturb each other, or later calls", async (t) => {
  const folder = await temporaryFolder(t);
  const locals = ["a", "b", "c"].map((name) => join(folder, name));
  await Promise.all(locals.map((local) => files.download("/srv/large", local)));
  for (const local of locals) assert.ok(large.equals(await fs.readFile(local)));
  assert.ok(large.equals(await files.read("/srv/large")));
});

test("a file that is replaced during a cut fails, and leaves the local file alone", async (t) => {
  const [proxy, through] = await proxied(t);
  const [folder, path] = [await temporaryFolder(t), fresh()];
  await files.write(path, large.subarray(0, 500_000));
  await files.symlink(`${path}.link`, path.split("/").at(-1));
  await fs.writeFile(join(folder, "file"), "old");
  proxy.plan(/files\?/, cutAfterBytes(300_000), async (exchange) => {
    await files.write(path, large.subarray(500_000, 1_000_000));
    cutBefore(exchange);
  });

  await assert.rejects(through.download(`${path}.link`, join(folder, "file")), {
    code: "file_changed",
  });
  await assert.rejects(files.download(fresh(), join(folder, "other")), NotFoundError);
  await assert.rejects(files.download(path, folder), /not a regular file/);
  assert.deepEqual(await fs.readdir(folder), ["file"]);
  assert.equal(await fs.readFile(join(folder, "file"), "utf8"), "old");
});

test("a removal whose answer is lost succeeds, and a move is not repeated", async (t) => {
  const [proxy, through] = await proxied(t);
  const [from, to] = [fresh(), fresh()];
  await files.write(from, "");
  proxy.plan(/move|DELETE/, cutAfter, cutAfter);
  await assert.rejects(through.move(from, to), { code: "connection_broken" });
  await through.remove(to);
  await assert.rejects(through.remove(to), NotFoundError);
});

test("a watch tells what happens below a folder, until that has gone", async () => {
  const folder = `/tmp/${unique("watched")}`;
  await files.mkdir(`${folder}/below`);
  const events = await files.watch(folder, { recursive: true });
  await files.write(`${folder}/below/file`, "text");
  await files.remove(folder, { recursive: true });
  const told = (await toArray(events)).map(
    ({ type, path }) => `${type} ${path.slice(folder.length)}`,
  );
  assert.deepEqual(
    told.slice(0, 3),
    ["created", "written", "deleted"].map((it) => `${it} /below/file`),
  );
  assert.deepEqual(told.slice(3), ["deleted /below", "deleted "]);
  await assert.rejects(files.watch(folder), NotFoundError);
});
