import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { eventually, glac, MARKUP, sharedSandbox } from "../support/world.js";

inBrowser(
  "the list follows a sandbox from its creation to its deletion, with its labels as text",
  async (ui) => {
    await sharedSandbox();
    await ui.open("sandboxes");
    await ui.page.getByRole("table").waitFor();
    const box = await ui.sandbox({ metadata: { note: MARKUP } });
    const row = ui.row(box.id);
    await ui.see("Awake because it is set never to sleep", row);
    await ui.see(MARKUP, row);
    assert.equal(await ui.page.locator(".injected").count(), 0);

    // No event tells of this.
    await box.update({ sleep_after_seconds: 3600 });
    await ui.see(/Awake because (?!it is set never)/, row);
    await box.sleep();
    await ui.see("Asleep · paused", row);
    await box.sleep({ tier: "disk" });
    await ui.see("Asleep · on disk", row);
    await box.delete();
    await row.waitFor({ state: "detached" });
  },
);

inBrowser(
  "thousands of sandboxes are drawn a page at a time, and filtered as a whole",
  async (ui) => {
    const { info } = await sharedSandbox();
    const many = Array.from({ length: 3000 }, (_, index) => ({
      ...info,
      id: `sbx-${String(index).padStart(20, "0")}`,
      name: `job-${index}`,
      status: index % 1000 === 7 ? "failed" : "sleeping",
      metadata: { shard: `s${index % 10}` },
      created_at: new Date(index * 1000).toISOString(),
    }));
    await ui.page.route(/\/v1\/sandboxes\?/, (route) => {
      const from = Number(new URL(route.request().url()).searchParams.get("cursor"));
      const next_cursor = from + 1000 < many.length ? String(from + 1000) : null;
      return route.fulfill({ json: { sandboxes: many.slice(from, from + 1000), next_cursor } });
    });
    // Other tests' events name sandboxes that are not among these.
    const error = { code: "not_found", message: "no such sandbox", retryable: false };
    await ui.page.route("**/v1/sandboxes/*", (route) =>
      route.fulfill({ status: 404, json: { error } }),
    );
    const names = () => ui.page.getByRole("table").getByRole("link").allTextContents();

    await ui.open("sandboxes");
    await ui.see("1–50 of 3,000");
    await ui.press("Next page");
    await ui.see("51–100 of 3,000");
    assert.deepEqual(
      await names(),
      many
        .slice(2900, 2950)
        .map(({ name }) => name)
        .reverse(),
    );

    await ui.page.keyboard.press("/");
    await ui.page.keyboard.insertText("JOB shard=s7");
    await ui.see("1–50 of 300");
    await ui.press("Failed 3");
    await ui.page.reload();
    await ui.see("job-2007");
    assert.deepEqual(await names(), ["job-2007", "job-1007", "job-7"]);
    await ui.field("Filter sandboxes").fill("nothing-has-this");
    await ui.press("Clear the filter");
    await ui.see("1–50 of 3,000");
  },
);

inBrowser(
  "the create form shows each refusal at its field, and keeps what was typed",
  async (ui) => {
    const taken = (await sharedSandbox()).info.name;
    await ui.open("sandboxes/_new");
    await ui.field("Value of variable 1").fill("kept");
    await ui.field("Name of variable 1").fill("A");
    for (const [field, typed, reason] of [
      ["Name", MARKUP, /^"<img src=x .*is not a name/],
      ["Name", taken, /exists already/],
      ["Image", "not an image", /is not an image's name/],
      ["vCPUs", "1.5", /is not a whole number/],
      ["vCPUs", "99", /plan allows at most/],
      ["Memory (MiB)", "3", /MiB/],
      ["Sleep after (idle seconds)", "0", /1/],
      ["Name of label 1", "product", /is reserved/],
    ]) {
      await ui.field(field).fill(typed);
      await ui.page.keyboard.press("Enter");
      await ui.see(reason, ui.page.getByRole("alert"));
      assert.match(await ui.faultAt(field), reason);
      await ui.field(field).fill("");
    }
    await ui.press("Add a variable");
    await ui.page.keyboard.insertText("A");
    await ui.press("Create sandbox");
    assert.match(await ui.faultAt("Name of variable 2"), /“A” is there twice/);
    assert.equal(await ui.field("Value of variable 1").inputValue(), "kept");
  },
);

inBrowser(
  "a sandbox is put to sleep, restarted, and deleted only once that is confirmed",
  async (ui) => {
    const box = await ui.sandbox({ env: { GREETING: MARKUP } });
    await ui.open(`sandboxes/${box.info.name}`);
    await ui.see(`GREETING=${MARKUP}`);
    assert.equal(await ui.page.locator(".injected").count(), 0);
    await ui.press("Sleep");
    await ui.state("Asleep · paused");
    await ui.press("Save memory");
    await ui.state("Asleep · saved");

    await ui.press("Delete");
    await ui.page.keyboard.press("Escape");
    await ui.press("Restart");
    await ui.confirm("Restart");
    await eventually("it has been stopped", async () => {
      const events = await glac.events.list({ sandbox: box.id }).all();
      return events.some(({ data }) => data.cause === "restart");
    });

    await ui.press("Delete");
    await ui.confirm("Delete sandbox");
    await ui.page.waitForURL("**/console/sandboxes");
    await assert.rejects(box.refresh(), { code: "not_found" });
    await ui.page.goBack();
    await ui.see("There is no such sandbox");
  },
);
