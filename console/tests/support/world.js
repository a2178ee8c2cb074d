/** What the tests in a browser share: a project of their own on the server. */

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { Glac } from "../../../sdk/typescript/src/index.ts";
import { PATIENCE_MS } from "./browser.js";

export const url = process.env.GLAC_API_URL;
export const operatorKey = process.env.GLAC_API_KEY;
assert.ok(
  url && operatorKey,
  "set GLAC_API_URL and GLAC_API_KEY, to a server and its operator's key",
);

/** If this were ever taken for markup, it would leave an element behind and try to run a script. */
export const MARKUP = "<img src=x onerror=alert(1) class=injected>";

export const unique = (prefix) => `${prefix}-${randomUUID().slice(0, 8)}`;

export const operator = new Glac({ url, key: operatorKey });
export const project = await operator.projects.create({ name: unique("console") });
export const { key } = await operator.keys.create(project.id);
export const glac = new Glac({ url, key });

export async function deleteProject() {
  for (const cube of await glac.cubes.list().all()) await cube.delete();
  const sandboxes = await glac.sandboxes.list().all();
  await Promise.all(sandboxes.map((sandbox) => sandbox.delete()));
  for (const kind of [glac.snapshots, glac.templates, glac.drives, glac.volumes]) {
    for (const { id } of await kind.list().all()) await kind.delete(id);
  }
  await operator.projects.delete(project.id);
}

/** A running sandbox, which sleeps only when a test has it do so. */
export async function startSandbox(fields = {}) {
  const defaults = { name: unique("box"), sleep_after_seconds: null, stop: { grace_ms: 0 } };
  const made = await glac.sandboxes.create({ ...defaults, ...fields });
  await made.wait();
  return made;
}

let shared;
/** One for the tests that only add to it. */
export const sharedSandbox = () => (shared ??= startSandbox());

export async function eventually(what, check) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await check()); await setTimeout(25)) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
  }
}
