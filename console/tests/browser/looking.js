import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { glac } from "../support/world.js";

inBrowser(
  "looking keeps no sandbox awake and wakes none, and its files are read only when that is asked for",
  async (ui) => {
    const box = await ui.sandbox({ public_ports: [80] });
    const command = await box.exec("echo waiting; exec sleep 9999");
    const wakes = async () =>
      (await glac.events.list({ sandbox: box.id }).all()).filter(
        ({ type }) => type === "sandbox.woke",
      );
    await ui.open(`sandboxes/${box.id}/commands?command=${command.id}`);
    await ui.see("waiting", ui.page.getByRole("log"));
    await box.update({ sleep_after_seconds: 1 });
    await ui.state("Asleep");
    await box.update({ sleep_after_seconds: null });

    for (const [tab, text] of [
      ["Overview", /^[\d.]+%/],
      ["Terminal", "Wake it and start a shell"],
      ["Commands", "exec sleep 9999"],
      ["Links", `80-${box.id}`],
      ["Timeline", "Fell asleep when idle"],
      ["Events", "When idle, into the paused tier"],
      ["Files", "looking at them wakes it"],
    ]) {
      await ui.tab(tab);
      await ui.see(text);
    }
    assert.deepEqual(await wakes(), []);

    await ui.press("Wake it and browse");
    await ui.see(".profile");
    await ui.state("Running");
    await box.sleep();
    await ui.see("It has fallen asleep");
    await ui.follow(".profile");
    await ui.see("looking at them wakes it");
    assert.equal((await wakes()).length, 1);

    await ui.follow("Events", ui.page.getByRole("navigation", { name: "Sections" }));
    await ui.see("For a call, from the", ui.row(box.info.name));
    await box.delete();
    await ui.see("Deleted", ui.row(box.id));
  },
);
