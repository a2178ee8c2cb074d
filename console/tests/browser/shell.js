import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { sharedSandbox } from "../support/world.js";

inBrowser(
  "a lost server is shown, and what happened meanwhile appears when it is back",
  async (ui) => {
    const box = await ui.sandbox();
    await ui.open("sandboxes");
    await ui.see("Running", ui.row(box.id));
    ui.relay.cut();
    const outage = ui.page.getByRole("alert").filter({ hasText: "The server is not answering" });
    await outage.waitFor();
    await box.sleep();
    ui.relay.mend();
    await outage.waitFor({ state: "detached" });
    await ui.see("Asleep", ui.row(box.id));
  },
);

inBrowser("a hidden tab gives up its stream, and catches up when it is shown", async (ui) => {
  const box = await ui.sandbox();
  const isStream = (request) => request.url().includes("follow=true");
  const setHidden = (value) =>
    ui.page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await Promise.all([ui.page.waitForResponse(isStream), ui.open(`sandboxes/${box.id}/events`)]);
  await ui.see("Started");
  await Promise.all([ui.page.waitForEvent("requestfailed", isStream), setHidden(true)]);
  await box.sleep();
  await setHidden(false);
  await ui.see("Fell asleep", ui.page.getByRole("table"));
  assert.equal(await ui.row("Started").count(), 1);
});

inBrowser("the theme follows the system until one is chosen, and that is kept", async (ui) => {
  const isDark = () =>
    ui.page.evaluate(
      () => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 128,
    );
  await ui.page.goto("/console");
  assert.equal(await isDark(), false);
  await ui.page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await ui.press("Light theme");
  await ui.page.reload();
  assert.equal(await isDark(), false);
});

inBrowser(
  "on a phone no page is wider than the screen, and every control has a name",
  async (ui) => {
    const box = await sharedSandbox();
    const check = async (name) => {
      await ui.page.locator(".loading").first().waitFor({ state: "detached" });
      const excess = await ui.page
        .getByRole("main")
        .evaluate((main) => main.scrollWidth - innerWidth);
      assert.ok(excess <= 0, `${name} is ${excess} pixels too wide`);
      assert.doesNotMatch(
        await ui.page.locator("body").ariaSnapshot(),
        /- (button|link|textbox|searchbox|combobox|checkbox)( \[|:|$)/m,
      );
    };
    await ui.page.setViewportSize({ width: 375, height: 700 });
    await ui.open(`sandboxes/${box.id}`);
    for (const tab of [
      "Files",
      "Commands",
      "Links",
      "Timeline",
      "Events",
      "Terminal",
      "Overview",
    ]) {
      await ui.tab(tab);
      await check(tab);
    }
    for (const link of [
      "Cubes",
      "New cube",
      "Templates",
      "Snapshots",
      "Storage",
      "Events",
      "Usage",
      "Sandboxes",
      "New sandbox",
    ]) {
      await ui.follow(link);
      await check(link);
    }
  },
);
