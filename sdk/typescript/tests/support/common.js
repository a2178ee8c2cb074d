import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Glac } from "glac";

/** The project that has the package installed. */
export const PROJECT = fileURLToPath(new URL("../..", import.meta.url));

export const ODD_NAME = "日本語 a+b%20#?.txt";

export function setting(name) {
  if (!process.env[name]) throw new Error(`the tests need ${name}`);
  return process.env[name];
}

export const glac = new Glac({ url: setting("GLAC_API_URL"), key: setting("GLAC_API_KEY") });

export const unique = () => `ts-${randomBytes(6).toString("hex")}`;

/** One that the tests' registry lacks, so that a deploy fails at once. */
export const absentImage = () => setting("GLAC_TEST_PULLABLE").replace("busybox", "absent");

/** A running sandbox that the tests of one file share. */
export async function sharedSandbox(fields) {
  const sandbox = await glac.sandboxes.create(fields);
  after(() => sandbox.delete());
  await sandbox.wait();
  return sandbox;
}

export async function temporaryFolder(t, parent = tmpdir()) {
  const folder = await mkdtemp(join(parent, "glac-test-"));
  t.after(() => rm(folder, { recursive: true }));
  return folder;
}

/** Serves on loopback until `close`, and gives its URL and the server too. */
export async function serve(handler) {
  const server = http.createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  return { server, close, url: `http://127.0.0.1:${server.address().port}` };
}

/** A client of a server that the test plays itself. */
export async function mocked(t, handler, options) {
  const { url, close } = await serve(handler);
  t.after(close);
  return new Glac({ url, key: "mock", ...options });
}

export async function toArray(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** Reads output until its text matches, and gives that text. */
export async function readUntil(output, pattern) {
  let text = "";
  for await (const piece of output) if (pattern.test((text += piece.text))) return text;
  throw new Error(`the output ended without ${pattern}: ${JSON.stringify(text)}`);
}

export async function eventually(condition) {
  const deadline = Date.now() + 120_000;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`this never held: ${condition}`);
    await setTimeout(20);
  }
}

/** Gives a function whose whole numbers, below its argument, depend only on the seed. */
export function seeded(seed) {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}
