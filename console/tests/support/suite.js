/** Runs the tests in a browser, a few at a time, since much of each is spent waiting. */

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { launch, openTab, VIEWPORT } from "./browser.js";
import { startRelay } from "./relay.js";
import { uiOf } from "./ui.js";
import { deleteProject, key, startSandbox, url } from "./world.js";

const AT_ONCE = 3;
const tests = [];

/** Adds a test, which also fails on a page error, a policy violation or injected markup. */
export function inBrowser(name, body) {
  tests.push({ name, body });
}

export async function runAll() {
  const browser = await launch();
  // A new tab would cost each test a second, so tabs are used again.
  const idle = [];
  const newTab = async () => {
    const relay = await startRelay(url);
    return { relay, ...(await openTab(browser, relay.url)) };
  };
  describe("the console, in Chromium", { concurrency: AT_ONCE }, () => {
    after(async () => {
      await browser.close();
      for (const { relay } of idle) relay.close();
      await deleteProject();
    });
    for (const { name, body } of tests) {
      test(name, async () => {
        const tab = idle.pop() ?? (await newTab());
        await run(body, tab).finally(() => idle.push(tab));
      });
    }
  });
}

async function run(body, { page, relay, faults }) {
  relay.mend();
  await reset(page);
  faults.length = 0;
  const made = [];
  await body({
    ...uiOf(page),
    relay,
    /** Opens a path below /console, as someone who has signed in already. */
    open: async (path) => {
      await page.evaluate((key) => sessionStorage.setItem("glac.key", key), key);
      await page.goto(`/console/${path}`);
    },
    /** One for this test alone. */
    sandbox: async (fields) => {
      const sandbox = await startSandbox(fields);
      made.push(sandbox);
      return sandbox;
    },
  });
  assert.equal(await page.locator(".injected").count(), 0);
  assert.deepEqual(faults, []);
  await Promise.all(made.map((sandbox) => sandbox[Symbol.asyncDispose]()));
}

async function reset(page) {
  for (const other of page.context().pages()) if (other !== page) await other.close();
  await page.goto("/console/icon.svg");
  await page.evaluate(() => [localStorage, sessionStorage].forEach((storage) => storage.clear()));
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await page.setViewportSize(VIEWPORT);
  await page.emulateMedia({ colorScheme: "light" });
}
