import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { glac, MARKUP, sharedSandbox, unique } from "../support/world.js";

inBrowser(
  "a drive is made, mounted, grown, forked and deleted, as is a volume, and checkpoints go on and off",
  async (ui) => {
    const [drive, fork, volume] = ["drive", "fork", "volume"].map(unique);
    const card = (name) => ui.page.getByRole("region", { name });
    const dialog = ui.page.getByRole("dialog");
    await ui.open("storage");
    await ui.see("No drives yet");
    await ui.press("New drive");
    await ui.field("Name (optional)").fill(drive);
    await ui.field("Size in GiB").fill("0");
    await ui.page.keyboard.press("Enter");
    assert.match(await ui.faultAt("Size in GiB"), /16 MiB/);
    await ui.field("Size in GiB").fill("0.0156");
    await ui.confirm("Create drive");
    await ui.see("16 MiB", ui.row(drive));

    const box = await ui.sandbox({
      drives: [{ name: drive, path: "/drive" }],
      volumes: [{ name: volume, path: "/volume", size_bytes: 16 * 2 ** 20 }],
    });
    await ui.press(`Delete ${drive}`);
    await ui.press("Delete drive");
    await ui.see(/sandbox|sbx/, dialog.getByRole("alert"));
    await ui.confirm("Cancel");
    await ui.press(`Grow ${drive}`);
    await ui.field("Size in GiB").fill("0.03125");
    await ui.confirm("Grow drive");
    await ui.press(`Fork ${drive}`);
    await ui.field("Name (optional)").fill(fork);
    await ui.field("Durability").selectOption("sync");
    await ui.confirm("Fork drive");
    await ui.see("32 MiB", ui.row(fork));
    assert.equal((await glac.drives.get(fork)).durability, "sync");

    await ui.follow(box.info.name, ui.row(drive));
    await ui.see("/volume", card("Mounts"));
    await ui.follow(drive, card("Mounts"));
    await box.delete();
    for (const [name, kind] of [
      [drive, "drive"],
      [volume, "volume"],
    ]) {
      await ui.press(`Delete ${name}`);
      await ui.confirm(`Delete ${kind}`);
      await ui.row(name).waitFor({ state: "detached" });
    }
    await ui.see("No volumes yet");

    // The server's store is healthy, so the failure is put into its answer.
    const failing = { ...(await glac.drives.get(fork)), error: MARKUP };
    await ui.page.route("**/v1/drives*", (route) => route.fulfill({ json: { drives: [failing] } }));
    await ui.see(`${fork}: ${MARKUP}`, ui.page.getByRole("alert"));

    await ui.open(`sandboxes/${(await sharedSandbox()).id}`);
    await ui.press("Turn on");
    await ui.field("Seconds between checkpoints").fill("600");
    await ui.confirm("Save");
    await ui.see("10m while awake", card("Checkpoints"));
    await ui.press("Turn off");
    await ui.confirm("Turn off");
    await ui.see(/^Off\./, card("Checkpoints"));
  },
);
