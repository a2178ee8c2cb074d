import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { Sandbox, Template, waitForFile } from "e2b";

test("a template is built with files and a command that ends", async (t) => {
  const [fileContextPath, name] = [mkdtempSync(`${tmpdir()}/e2b-`), `js-${randomUUID()}:v1`];
  t.after(() => rmSync(fileContextPath, { recursive: true }));
  for (const file of ["a.txt", "b.txt", "c.md"]) writeFileSync(`${fileContextPath}/${file}`, file);
  const template = Template({ fileContextPath })
    .fromTemplate("base")
    .copy("*.txt", "/srv/texts")
    .setUser("worker")
    .setStartCmd("whoami >/tmp/up", waitForFile("/tmp/up"));
  await Template.build(template, name);

  const sandbox = await Sandbox.create(name);
  t.after(() => sandbox.kill());
  const { stdout } = await sandbox.commands.run("ls /srv/texts; cat /tmp/up; whoami");
  assert.equal(stdout, "a.txt\nb.txt\nworker\nworker\n");
});

test("a context is made, restarted and removed", async (t) => {
  const lab = await Interpreter.create();
  t.after(() => lab.kill());
  const context = await lab.createCodeContext({ cwd: "/srv" });
  assert.equal((await lab.runCode("import os; os.getcwd()", { context })).text, "/srv");
  await lab.restartCodeContext(context);
  assert.equal((await lab.runCode("os", { context })).error.name, "NameError");
  await lab.removeCodeContext(context);
  await assert.rejects(lab.runCode("1", { context }), { name: "NotFoundError" });
});
