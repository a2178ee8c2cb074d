import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { glac, unique } from "../support/world.js";

/** Creates from the row of a snapshot or a template, and gives the new sandbox. */
async function createFrom(ui, origin) {
  const name = unique("copy");
  await ui.follow("Create from", ui.row(origin));
  await ui.field("Name").fill(name);
  await ui.page
    .getByRole("option", { name: origin, selected: true })
    .waitFor({ state: "attached" });
  await ui.press("Create sandbox");
  await ui.page.getByRole("heading", { name }).waitFor();
  // Its origin is deleted next.
  const copy = await glac.sandboxes.get(name);
  await copy.wait();
  return copy.info;
}

inBrowser(
  "a sandbox is forked and snapshotted, and the snapshot starts another and is deleted",
  async (ui) => {
    const box = await ui.sandbox();
    const name = unique("snapshot");
    await ui.open(`sandboxes/${box.id}`);
    await ui.press("Fork");
    await ui.field("Copies").fill("0");
    await ui.page.keyboard.press("Enter");
    assert.match(await ui.faultAt("Copies"), /100/);
    await ui.field("Copies").fill("1");
    await ui.confirm("Fork");
    await ui.see("Forked from");
    await ui.follow(box.info.name);

    await ui.page.getByRole("heading", { name: box.info.name }).waitFor();
    await ui.press("Snapshot");
    await ui.field("Name (optional)").fill(name);
    await ui.confirm("Take snapshot");
    await ui.follow("Snapshots");
    assert.equal((await createFrom(ui, name)).snapshot, (await glac.snapshots.get(name)).id);

    await ui.follow("Snapshots");
    await ui.press(`Delete ${name}`);
    await ui.confirm("Delete snapshot");
    await ui.see("No snapshots yet");
  },
);

inBrowser("a template is listed with its log, starts a sandbox, and is deleted", async (ui) => {
  await ui.open("templates");
  await ui.see("No templates yet");
  const { id, name } = await glac.templates.create({ name: unique("template") });
  // Its boot may queue behind others for longer than a page is waited for.
  await glac.templates.wait(id);
  await ui.see("Ready", ui.row(name));
  await ui.press("Log");
  await ui.see("==> Ready", ui.page.getByRole("dialog"));
  await ui.confirm("Close");
  assert.equal((await createFrom(ui, name)).template, id);

  await ui.follow("Templates");
  await ui.press(`Delete ${name}`);
  await ui.confirm("Delete template");
  await ui.see("No templates yet");
});
