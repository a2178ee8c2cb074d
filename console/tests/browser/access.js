import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { key, operator, project, sharedSandbox, unique } from "../support/world.js";

inBrowser(
  "a wrong key is refused with its reason, and a right one opens the page that was asked for",
  async (ui) => {
    const { token } = await (await sharedSandbox()).token({ scopes: ["exec"] });
    await ui.page.goto("/console/snapshots");
    for (const [typed, reason] of [
      ["", "Enter a key"],
      ["not-a-key", "does not know that key"],
      ["clé secrète", "no spaces or unusual characters"],
      [token, "a sandbox's token"],
    ]) {
      await ui.signIn(typed);
      await ui.see(reason, ui.page.getByRole("alert"));
    }
    await ui.signIn(` ${key} `);
    await ui.see("at one instant");
    await ui.see(project.name);
    await ui.page.reload();
    await ui.see("at one instant");
    assert.equal(await ui.page.evaluate(() => localStorage.length), 0);
  },
);

inBrowser(
  "a remembered key opens other tabs, and signing out forgets it in all of them",
  async (ui) => {
    await ui.page.goto("/console");
    await ui.field("Stay signed in on this device").check();
    await ui.signIn(key);
    await ui.see(project.name);
    const other = await ui.page.context().newPage();
    await other.goto("/console");
    await ui.see(project.name, other);

    await ui.press("Sign out");
    await ui.see("Sign in to Glac");
    await ui.see("Sign in to Glac", other);
    assert.equal(await ui.page.evaluate(() => localStorage.length + sessionStorage.length), 0);
  },
);

inBrowser(
  "an empty project says how to begin, and revoking its key returns to signing in",
  async (ui) => {
    const empty = await operator.projects.create({ name: unique("console") });
    try {
      const own = await operator.keys.create(empty.id);
      await ui.page.goto("/console");
      await ui.signIn(own.key);
      await ui.see("No sandboxes yet");
      await operator.keys.delete(empty.id, own.id);
      await ui.see("Your key has been revoked");
      assert.equal(await ui.page.evaluate(() => sessionStorage.length), 0);
    } finally {
      await operator.projects.delete(empty.id);
    }
  },
);
