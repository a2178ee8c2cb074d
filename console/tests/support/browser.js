/** Chromium, and tabs in it that note every page error and every breach of the content policy. */

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** Far more than anything should take, even on a slow and busy machine. */
export const PATIENCE_MS = 120_000;

export const VIEWPORT = { width: 1280, height: 800 };

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

export function launch() {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = candidates.find((path) => existsSync(path));
  assert.ok(executablePath, "`chromium` is not on PATH; install Debian's package of that name");
  // Links lead to the server's own address, which need not be that of `localhost`.
  const links = `--host-resolver-rules=MAP *.localhost ${new URL(process.env.GLAC_API_URL).hostname}`;
  return chromium.launch({ executablePath, args: [...FLAGS, links] });
}

/** A tab with storage of its own, and the list of what has gone wrong in it. */
export async function openTab(browser, baseURL, options = {}) {
  const context = await browser.newContext({
    baseURL,
    viewport: VIEWPORT,
    reducedMotion: "reduce",
    ...options,
  });
  context.setDefaultTimeout(PATIENCE_MS);
  const faults = [];
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on("dialog", (dialog) => {
    faults.push(`a script opened a dialog: ${dialog.message()}`);
    void dialog.dismiss();
  });
  await context.exposeFunction("noteViolation", (text) => faults.push(text));
  await context.addInitScript(() =>
    addEventListener("securitypolicyviolation", ({ violatedDirective, blockedURI }) =>
      window.noteViolation(`${violatedDirective} refused ${blockedURI}`),
    ),
  );
  return { page: await context.newPage(), faults };
}
