// The package as a user meets it: its declarations, and the example.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";
import { NotFoundError } from "glac";
import { glac, PROJECT, setting, temporaryFolder } from "./support/common.js";

const node = (...args) => promisify(execFile)(process.execPath, args, { cwd: PROJECT });

const USER = `
import { Desktop, Glac, GlacError, type SandboxInfo } from "glac";

await using sandbox = await new Glac().sandboxes.create({ limits: { vcpus: 1 }, checkpoint: null });
const info: SandboxInfo = await sandbox.update({ sleep_after_seconds: null });
const text: string = (await sandbox.run("true", { signal: AbortSignal.timeout(1) })).stdout;
const bytes: Uint8Array = (await sandbox.run(["true"], { encoding: "bytes" })).stdout;
const code: number = (await (await sandbox.exec("true")).wait()).exit_code;
const png: Uint8Array | undefined = (await sandbox.runCode("1")).results[0]?.png;
for await (const event of await sandbox.agent("claude").run(text)) console.log(event.type);
const screen = new Blob([await new Desktop(sandbox).screenshot()]);
console.log(info.status === "from-a-newer-server", bytes, code, png, screen, GlacError);
await using cube = await new Glac().cubes.deploy("web", { scale: { min: null }, checkpoint: 9 });
for await (const line of cube.followLogs({ tail: 0 })) console.log(line.request?.wake_ms);

// @ts-expect-error: fields keep the API's names
await sandbox.run("true", { timeoutMs: 1 });
// @ts-expect-error: there is no such scope
await sandbox.token({ scopes: ["everything"] });
`;

describe("the package", { concurrency: true }, () => {
  for (const [name, options] of Object.entries({
    "Node, without the DOM's types": { module: "nodenext", lib: ["es2022"], types: ["node"] },
    "a bundler, without Node's types": { module: "preserve", lib: ["es2022", "dom"], types: [] },
  })) {
    test(`has declarations that compile for ${name}`, async (t) => {
      const folder = await temporaryFolder(t, PROJECT);
      const compilerOptions = {
        ...options,
        target: "es2022",
        strict: true,
        noEmit: true,
        skipDefaultLibCheck: true,
      };
      await writeFile(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
      await writeFile(join(folder, "user.ts"), USER);
      const { stdout, code } = await node("node_modules/typescript/bin/tsc", "-p", folder).catch(
        (error) => error,
      );
      assert.deepEqual([stdout, code], ["", undefined]);
    });
  }

  test("runs the dev server example, whose `await using` deletes its sandbox", async (t) => {
    const example = join(await temporaryFolder(t, PROJECT), "dev_server.ts");
    await copyFile(join(setting("GLAC_TEST_REPO"), "examples/dev_server.ts"), example);
    const { stdout } = await node("node_modules/tsx/dist/cli.mjs", example);
    assert.match(stdout, /^before: .*Hello from a microVM.*\nafter: .*Edited while it runs/m);
    const [, id] = /^link: http:\/\/8000-(sbx-\w+)\..*sandbox_token=/m.exec(stdout);
    await assert.rejects(glac.sandboxes.get(id), NotFoundError);
  });
});
