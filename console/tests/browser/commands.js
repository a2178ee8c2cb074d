import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { MARKUP, sharedSandbox, unique } from "../support/world.js";

inBrowser(
  "a command's output is followed as text, across a lost connection, until it is killed",
  async (ui) => {
    const box = await sharedSandbox();
    const gate = `/tmp/${unique("gate")}`;
    await ui.open(`sandboxes/${box.id}/commands`);
    await ui
      .field("Command")
      .fill(
        `trap '' TERM; echo '${MARKUP}'; until [ -e ${gate} ]; do sleep 0.2; done; echo later >&2; sleep 9999`,
      );
    await ui.page.keyboard.press("Enter");
    const output = ui.page.getByRole("region", { name: "Output" });
    const log = output.getByRole("log");
    await ui.see(MARKUP, log);

    ui.relay.cut();
    await box.files.write(gate, "");
    ui.relay.mend();
    await ui.see("later", log.locator(".stderr"));
    assert.equal(await log.textContent(), `${MARKUP}\nlater\n`);

    // It ignores SIGTERM.
    const [asked] = await Promise.all([
      ui.page.waitForResponse(/\/kill$/),
      ui.press("Stop", output),
    ]);
    assert.deepEqual(asked.request().postDataJSON(), { signal: "SIGTERM" });
    await ui.press("Kill", output);
    await ui.see("Signal 9", ui.row(gate));
  },
);

inBrowser(
  "a command that was run elsewhere is listed, with the end of its long output",
  async (ui) => {
    const box = await sharedSandbox();
    await box.run("seq 40000; exit 4");
    await ui.open(`sandboxes/${box.id}/commands`);
    await ui.see("Exit 4", ui.row("seq 40000"));
    await ui.follow("seq 40000; exit 4");
    await ui.see("39999 40000", ui.page.getByRole("log"));
    await ui.see("This is the end of it");
    assert.ok((await ui.page.getByRole("log").textContent()).length <= 128 * 1024);
  },
);
