// The installed package, bundled and used in Chromium from a page of another origin.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { build } from "esbuild";
import { chromium } from "playwright-core";
import { glac, ODD_NAME, PROJECT, serve, setting, sharedSandbox } from "./support/common.js";
import { cutAfterBytes, startProxy } from "./support/proxy.js";

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find(existsSync);
assert.ok(executablePath, "the tests need `chromium` on the PATH");
const args = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

const [sandbox, browser, { outputFiles, metafile }] = await Promise.all([
  sharedSandbox({ stop: { grace_ms: 0 } }),
  chromium.launch({ executablePath, args }),
  build({
    stdin: { contents: 'import * as sdk from "glac"; window.sdk = sdk;', resolveDir: PROJECT },
    bundle: true,
    platform: "browser",
    write: false,
    metafile: true,
  }),
]);
after(() => browser.close());

const site = await serve((_, response) => response.setHeader("content-type", "text/html").end());
after(site.close);
const page = await browser.newPage();
await page.goto(site.url);
await page.addScriptTag({ content: outputFiles[0].text });

/** Runs a function in the page, with a handle to the sandbox. */
async function inPage(work, { url = glac.url, key = setting("GLAC_API_KEY"), value } = {}) {
  const handle = await page.evaluateHandle(
    ({ id, ...options }) => new window.sdk.Glac(options).sandboxes.handle(id),
    { url, key, id: sandbox.id },
  );
  return handle.evaluate(work, value);
}

test("a browser's bundle holds nothing of Node's and no dependency", () => {
  const inputs = Object.keys(metafile.inputs).filter((path) => path !== "<stdin>");
  assert.deepEqual(
    inputs.filter((path) => !/node_modules\/glac\/dist\/(?!node\/)/.test(path)),
    [],
  );
  assert.doesNotMatch(outputFiles[0].text, /["']node:|\bBuffer\b/);
});

test("a page runs commands, moves files, and gets typed errors", async () => {
  const seen = await inPage(
    async (sandbox, name) => {
      await sandbox.files.write(name, new Blob(["日本", "語"]).stream());
      const { stdout } = await sandbox.run(["cat", name]);
      const part = await sandbox.files.readText(name, { offset: 3 });
      const missing = await sandbox.files.read("/none").catch((error) => error);
      const local = await sandbox.files.upload("a", "b").catch((error) => error);
      const aborted = await sandbox
        .run("sleep 1000", { signal: AbortSignal.timeout(20) })
        .catch((error) => error);
      const isTyped = missing instanceof window.sdk.NotFoundError && missing.request_id !== null;
      return [stdout, part, isTyped, local.code, aborted.name];
    },
    { value: ODD_NAME },
  );
  assert.deepEqual(seen, ["日本語", "本語", true, "unsupported", "TimeoutError"]);
});

test("a page's output resumes after a cut", async (t) => {
  const proxy = await startProxy(t);
  proxy.plan(/GET.*output/, cutAfterBytes(100_000));
  const lines = await inPage(
    async (sandbox) => {
      let text = "";
      for await (const piece of await sandbox.exec(["seq", "30000"])) text += piece.text;
      return text.trim().split("\n");
    },
    { url: proxy.url },
  );
  assert.deepEqual(
    lines,
    Array.from({ length: 30000 }, (_, index) => `${index + 1}`),
  );
  assert.equal(proxy.seen(/GET.*output/).length, 2);
});

test("a page's terminal opens with a token in its URL, and never the project's key", async (t) => {
  const proxy = await startProxy(t);
  const { token } = await sandbox.token({ scopes: ["exec", "tty"] });
  for (const key of [setting("GLAC_API_KEY"), token]) {
    const seen = await inPage(
      async (sandbox) => {
        const terminal = await sandbox.terminal({ command: "read a; echo got $a; exit 4" });
        terminal.write("é\n");
        let text = "";
        for await (const piece of terminal) text += piece.text;
        const refusal = await (await sandbox.exec("true")).attach().catch((error) => error.field);
        return [text.includes("got é"), (await terminal.wait()).exit_code, refusal];
      },
      { url: proxy.url, key },
    );
    assert.deepEqual(seen, [true, 4, "exec"]);
  }
  assert.equal(proxy.seen(/sandbox_token=/).length, 4);
  assert.ok(proxy.seen().every(({ line }) => !line.includes(setting("GLAC_API_KEY"))));
});
