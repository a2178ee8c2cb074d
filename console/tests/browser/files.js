import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { inBrowser } from "../support/suite.js";
import { MARKUP, sharedSandbox, unique } from "../support/world.js";

async function openFolder(ui, prepare) {
  const box = await sharedSandbox();
  const folder = `/tmp/${unique("files")}`;
  await box.files.mkdir(folder);
  await prepare?.(box.files, folder);
  await ui.open(`sandboxes/${box.id}/files?path=${folder}`);
  const up = () =>
    ui.follow(folder.slice("/tmp/".length), ui.page.getByRole("navigation", { name: "Path" }));
  return { box, folder, up };
}

inBrowser(
  "a folder is made, a file with an odd name goes up and comes down whole, and both are deleted",
  async (ui) => {
    const { box, folder, up } = await openFolder(ui);
    await ui.see("This folder is empty");
    await ui.press("New folder");
    await ui.field("Name").fill("a b&c");
    await ui.confirm("Make folder");
    await ui.follow("a b&c");
    await ui.see("This folder is empty");

    // Random bytes could begin with UTF-16's mark, and pass for text.
    const [name, buffer] = ["日本語 a+b%20#.bin", randomBytes(300_000).fill(0, 0, 1)];
    const upload = (buffer) =>
      ui.page.locator("input[type=file]").setInputFiles({ name, buffer, mimeType: "text/plain" });
    await upload(Buffer.from("old"));
    await ui.see("3 B", ui.row(name));
    await upload(buffer);
    await ui.confirm("Replace");
    assert.ok(buffer.equals(await box.files.read(`${folder}/a b&c/${name}`)));

    await ui.follow(name);
    await ui.see("This file is not text");
    const [download] = await Promise.all([ui.page.waitForEvent("download"), ui.press("Download")]);
    assert.equal(download.suggestedFilename(), name);
    assert.ok(buffer.equals(await readFile(await download.path())));

    await up();
    await ui.press("Delete a b&c");
    await ui.confirm("Delete");
    await ui.see("This folder is empty");
    assert.deepEqual(await box.files.list(folder), []);
  },
);

inBrowser(
  "a guest's names and files are shown, and never as markup or with the console's origin",
  async (ui) => {
    const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="31" height="7" onload="alert(1)"/>`;
    const { up } = await openFolder(ui, async (files, folder) => {
      await files.write(`${folder}/${MARKUP}.html`, `${MARKUP}<script>alert(2)</script>`);
      await files.write(`${folder}/picture.svg`, svg);
    });
    await ui.follow(`${MARKUP}.html`);
    await ui.see(`${MARKUP}<script>alert(2)</script>`);
    assert.equal(await ui.page.locator(".injected").count(), 0);

    await up();
    await ui.follow("picture.svg");
    const picture = ui.page.getByRole("img", { name: "picture.svg" });
    assert.equal(
      await picture.evaluate((image) => image.decode().then(() => image.naturalWidth)),
      31,
    );
    assert.equal(new URL(await picture.getAttribute("src")).origin, "null");

    await ui.page.evaluate(() => {
      const create = URL.createObjectURL;
      window.blobTypes = [];
      URL.createObjectURL = (blob) => window.blobTypes.push(blob.type) && create(blob);
    });
    await Promise.all([ui.page.waitForEvent("download"), ui.press("Download")]);
    assert.deepEqual(await ui.page.evaluate(() => window.blobTypes), ["application/octet-stream"]);
  },
);

inBrowser("symlinks are followed, and what cannot be shown says why", async (ui) => {
  const { up } = await openFolder(ui, async (files, folder) => {
    await files.write(`${folder}/real/long.txt`, `${"x".repeat(99)}\n`.repeat(4000));
    await files.symlink(`${folder}/alias`, "real");
    await files.symlink(`${folder}/device`, "/dev/zero");
    await files.symlink(`${folder}/dangling`, "gone");
  });
  await ui.follow("alias");
  await ui.follow("long.txt");
  await ui.see("These are its first 256 KiB");
  await up();
  await ui.follow("device");
  await ui.see("This is a device, a pipe or a socket");
  await up();
  await ui.follow("dangling");
  await ui.see(/gone/, ui.page.getByRole("alert"));
});
