/** The console, in the words that its user would say. */

export function uiOf(page) {
  const ui = {
    page,
    signIn: async (key) => {
      await page.getByLabel("API key").fill(key);
      await page.keyboard.press("Enter");
    },
    see: (text, within = page) => within.getByText(text).first().waitFor(),
    /** A button ignores clicks until its last call is answered, which an event can overtake. */
    press: (name, within = page) =>
      within
        .getByRole("button", { name, exact: true })
        .and(page.locator(":not([aria-busy=true])"))
        .click(),
    follow: (name, within = page) =>
      within.getByRole("link", { name, exact: true }).first().click(),
    tab: (name) => ui.follow(name, page.getByRole("navigation", { name: "Sandbox", exact: true })),
    field: (name) => page.getByLabel(name, { exact: true }).and(page.locator("input, select")),
    row: (text) => page.getByRole("row").filter({ hasText: text }),
    state: (text) => ui.see(text, page.getByRole("status", { name: "State" })),
    /** Presses the open dialog's button, and waits until its action is done. */
    confirm: async (name) => {
      await ui.press(name, page.getByRole("dialog"));
      await page.getByRole("dialog").waitFor({ state: "detached" });
    },
    /** Waits until a field is marked as wrong, and gives the message that is tied to it. */
    faultAt: async (name) => {
      const field = ui.field(name).and(page.locator("[aria-invalid=true]"));
      return page.locator(`[id="${await field.getAttribute("aria-describedby")}"]`).textContent();
    },
  };
  return ui;
}
