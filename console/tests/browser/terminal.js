import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { eventually, glac, key, MARKUP, unique } from "../support/world.js";

function terminalOf(ui) {
  const frame = ui.page.getByRole("region", { name: "Terminal" });
  const lines = async () =>
    (await frame.locator(".xterm-rows > div").allTextContents()).map((line) =>
      line.replaceAll("\u00a0", " ").trim(),
    );
  return {
    lines,
    shows: (line) =>
      eventually(`the terminal shows ${line}`, async () => (await lines()).includes(line)),
    status: (text) => ui.see(text, frame.getByRole("status")),
    enter: async (line) => {
      await frame.locator(".xterm-helper-textarea").focus();
      await ui.page.keyboard.insertText(line);
      await ui.page.keyboard.press("Enter");
    },
  };
}

inBrowser(
  "a new sandbox takes typing in its terminal, falls asleep, and is woken by a key",
  async (ui) => {
    const name = unique("typed");
    const terminal = terminalOf(ui);
    await ui.page.goto("/console");
    await ui.signIn(key);
    await ui.follow("New sandbox");
    await ui.field("Name").fill(name);
    await ui.field("Sleep after (idle seconds)").fill("3600");
    await ui.field("Name of variable 1").fill("SIX");
    await ui.field("Value of variable 1").fill("6");
    await ui.field("Name of label 1").fill("team");
    await ui.field("Value of label 1").fill("ice");
    await ui.press("Create sandbox");
    await ui.tab("Terminal");
    await terminal.enter("answer=$((SIX * 7)); echo $answer");
    await terminal.shows("42");

    const box = await glac.sandboxes.get(name);
    assert.deepEqual([box.info.sleep_after_seconds, box.info.metadata.team], [3600, "ice"]);
    await box.update({ sleep_after_seconds: 1 });
    await terminal.status("Asleep. Any key wakes it.");
    await ui.state("Asleep");

    await box.update({ sleep_after_seconds: null });
    await ui.page.keyboard.press("e");
    await ui.state("Running");
    await terminal.enter("cho still $answer");
    await terminal.shows("still 42");
    await ui.tab("Timeline");
    await ui.see("Woke for input");
    await ui.see("Fell asleep when idle");
    assert.match(
      await ui.page.getByRole("img", { name: /Running for/ }).getAttribute("aria-label"),
      /Paused for [1-9]/,
    );
  },
);

inBrowser(
  "a terminal outlives a reload and a lost server, follows the window's size, and ends",
  async (ui) => {
    const box = await ui.sandbox();
    const terminal = terminalOf(ui);
    await ui.open(`sandboxes/${box.id}/terminal`);
    await terminal.enter(`kept=yes; echo '${MARKUP}'`);
    await terminal.shows(MARKUP);

    await ui.page.reload();
    await terminal.shows(MARKUP);
    ui.relay.cut();
    await terminal.status("Reconnecting");
    await terminal.enter("kept=blindly");
    ui.relay.mend();
    await terminal.status("Connected");
    await terminal.enter("echo kept: $kept");
    await terminal.shows("kept: yes");
    assert.equal((await terminal.lines()).filter((line) => line === MARKUP).length, 1);

    const rows = (await terminal.lines()).length;
    await ui.page.setViewportSize({ width: 1280, height: 1000 });
    await eventually("the terminal has grown", async () => (await terminal.lines()).length > rows);
    await terminal.enter("echo rows: $(stty size | cut -d' ' -f1)");
    await terminal.shows(`rows: ${(await terminal.lines()).length}`);

    await terminal.enter("exit 3");
    await terminal.status("Exited with code 3");
    await ui.page.keyboard.press("Control+Shift+ArrowUp");
    assert.equal(await ui.page.locator(":focus").textContent(), "New shell");
    assert.equal((await box.commands.list().all()).length, 1);
  },
);

inBrowser(
  "joining a sleeper's terminal answers no old query, and so does not wake it",
  async (ui) => {
    const box = await ui.sandbox();
    const terminal = terminalOf(ui);
    // It asks for the cursor's place and for news of the focus, and then prints the next line typed.
    const program = String.raw`printf '\033[6n\033[?1004hready\n'; read -r line; echo "$line" | cat -v | sed s/^/got:/`;
    const command = await box.exec(program, { tty: { cols: 80, rows: 24 } });
    await eventually("it has asked", async () => (await command.refresh()).output_bytes >= 19);
    await box.sleep();

    await ui.open(`sandboxes/${box.id}/terminal`);
    await ui.page.getByRole("navigation", { name: "Terminals" }).getByRole("button").click();
    await terminal.shows("ready");
    await ui.page.getByRole("heading", { name: box.info.name }).click();
    await terminal.status("Asleep");
    await terminal.enter("only this");
    await terminal.shows("got:only this");
  },
);
