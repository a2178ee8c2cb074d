import assert from "node:assert/strict";
import { once } from "node:events";
import { get } from "node:http";
import { inBrowser } from "../support/suite.js";
import { glac, MARKUP, unique, url } from "../support/world.js";

/** It starts sooner than `http.server`. */
const SERVER = String.raw`
import os, socket
listener = socket.create_server(("", 80))
print(os.environ["SAYS"], flush=True)
while True:
    with listener.accept()[0] as client:
        if request := client.recv(65536):
            client.sendall(b"HTTP/1.0 %d X\r\n\r\n" % (404 if b"missed" in request else 200))
`;

inBrowser(
  "a cube is deployed, watched, changed, rolled back and deleted, and what it says stays text",
  async (ui) => {
    const name = unique("cube");
    const tab = (name) => ui.follow(name, ui.page.getByRole("navigation", { name: "Cube" }));
    const version = (number) => ui.page.getByRole("listitem", { name: `Version ${number}` });
    await ui.open("cubes");
    await ui.follow("New cube");
    await ui.press("One for each key");
    for (const [field, value] of Object.entries({
      Name: name,
      Image: "glac/base",
      Command: `echo ${btoa(SERVER)} | base64 -d >/serve.py; exec python3 -S /serve.py`,
      "Key in the header": "X-Room",
      "Memory (MiB)": "128",
      "Name of variable 1": "SAYS",
      "Value of variable 1": MARKUP,
    })) {
      await ui.field(field).fill(value);
    }
    await ui.press("Deploy");
    assert.match(await ui.faultAt("Port"), /required/);
    await ui.field("Port").fill("80");
    await ui.press("Deploy");
    await ui.see("Serving", version(1));

    const cube = await glac.cubes.get(name);
    const visit = async (path) => {
      const headers = { host: new URL(cube.url).host, "x-room": MARKUP };
      const [answer] = await once(get(url + path, { headers, agent: false }), "response");
      return answer.resume().statusCode;
    };
    const log = ui.page.getByRole("log");
    await tab("Log");
    await ui.see("version 1 is serving", log);
    assert.equal(await visit("/"), 200);
    await ui.see(/^200 GET \/ \S+ woke in \d/, log);
    await ui.see(MARKUP, log);
    ui.relay.cut();
    assert.equal(await visit("/missed"), 404);
    ui.relay.mend();
    await ui.see("404 GET /missed", log);
    await ui.press("Requests");
    await log.getByText(MARKUP).first().waitFor({ state: "detached" });
    assert.equal(await log.getByRole("paragraph").count(), 2);

    await tab("Instances");
    const [instance] = await cube.instances().all();
    await ui.see("v1", ui.row(MARKUP));
    await ui.follow(instance.id);
    await ui.follow(name, ui.page.getByRole("region", { name: "Machine" }));
    await ui.see("The header X-Room");
    await ui.page
      .getByRole("listitem", { name: /: [12] in this minute$/ })
      .first()
      .waitFor();

    await ui.follow("New version");
    // The relay is no registry, so this fails with no boot.
    await ui.field("Image").fill(`${new URL(ui.relay.url).host}/absent`);
    await ui.press("Deploy");
    await ui.see(/cannot pull .*absent/, version(2));
    await ui.see(/differs from v1 in image$/, version(2));
    await ui.follow("Back to Cubes");
    await ui.see("v2 failed", ui.row(name));

    // A second good version would cost a boot, so the list is made to say that there is one.
    await ui.page.route("**/versions?*", async (route) => {
      const [first, second] = await cube.versions().all();
      const versions = [
        { ...first, serving: false },
        { ...second, serving: true, failure: MARKUP },
      ];
      await route.fulfill({ json: { versions } });
    });
    await ui.follow(name);
    await tab("Versions");
    await ui.see(MARKUP, version(2));
    await ui.press("Roll back to version 1");
    const [sent] = await Promise.all([
      ui.page.waitForRequest("**/rollback"),
      ui.confirm("Roll back"),
    ]);
    assert.deepEqual(sent.postDataJSON(), { version: 1 });
    await ui.page.unrouteAll({ behavior: "ignoreErrors" });
    await ui.see("Serving", version(1));

    await ui.press("Delete");
    await ui.confirm("Delete cube");
    await ui.see("No cubes yet");
    await ui.open(`cubes/${name}`);
    await ui.see("There is no such cube");

    await ui.open("cubes");
    await ui.follow("New cube");
    await ui.field("Name").fill(name);
    await ui.field("Image").fill(`${new URL(ui.relay.url).host}/absent`);
    await ui.field("Port").fill("80");
    await ui.press("Deploy");
    await ui.see(/cannot pull .*absent/, version(1));
    let release;
    const held = new Promise((resolve) => (release = resolve));
    await ui.page.route("**/v1/cubes/*", async (route) => {
      if (route.request().method() === "DELETE") await held;
      await route.continue();
    });
    await ui.press("Delete");
    await ui.press("Delete cube");
    await ui.page.keyboard.press("Escape");
    await ui.follow("Sandboxes");
    const elsewhere = ui.page.url();
    release();
    await ui.see(`Deleted ${name}`);
    assert.equal(ui.page.url(), elsewhere, "a deletion that ends late moves nobody");
  },
);
