import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { eventually, glac, MARKUP, sharedSandbox } from "../support/world.js";

inBrowser("usage is charted by day, and grouped by sandbox, product and label", async (ui) => {
  const { name } = (await sharedSandbox()).info;
  await ui.sandbox({ metadata: { customer: MARKUP } });
  await eventually(
    "it has been metered",
    async () => (await glac.usage({ group_by: "label:customer" })).length > 0,
  );
  await ui.open("usage");
  await ui.press("7 days");
  await ui.page.getByRole("button", { name: /^Memory/ }).click();
  const chart = ui.page.getByRole("figure", { name: "Memory by day" });
  await eventually(
    "a week is charted",
    async () => (await chart.getByRole("listitem").count()) === 7,
  );
  await chart.focus();
  await ui.see(/[1-9]\d* GiB-hours/, chart);

  const breakdown = ui.page.getByRole("table", { name: "Breakdown" });
  await ui.see(name, breakdown);
  await ui.press("Product");
  await ui.see(/^sandbox$/, breakdown);
  await ui.press("Label");
  await ui.field("The label's key").fill("customer");
  await ui.confirm("Group");
  await ui.see(MARKUP, breakdown);
});

inBrowser("the spend cap is set and removed, and a bad amount changes nothing", async (ui) => {
  const cap = async () => (await glac.project()).spend_cap_usd;
  await ui.open("usage");
  await ui.press("Set a cap");
  await ui.field("US dollars a month").fill("1,5");
  await ui.page.keyboard.press("Enter");
  assert.match(await ui.faultAt("US dollars a month"), /is not a number/);
  assert.equal(await cap(), null);
  await ui.field("US dollars a month").fill("1250.5");
  await ui.confirm("Save");
  await ui.see("of $1,250.50 this month");
  assert.equal(await cap(), 1250.5);

  await ui.press("Change the cap");
  await ui.field("US dollars a month").fill("");
  await ui.confirm("Save");
  await ui.see("with no cap");
  assert.equal(await cap(), null);
});
