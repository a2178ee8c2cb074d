import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { eventually, sharedSandbox } from "../support/world.js";

const SERVER = String.raw`
import socket
listener = socket.create_server(("", 8123))
print("up", flush=True)
while True:
    client, _ = listener.accept()
    client.recv(65536)
    client.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\nFrom the guest")
    client.close()
`;

inBrowser(
  "a private port opens with a token, in a tab with no hold on the console, and can be made public",
  async (ui) => {
    const box = await sharedSandbox();
    const server = await box.exec(["python3", "-c", SERVER]);
    await box.update({ public_ports: [9] });
    await ui.open(`sandboxes/${box.id}/links`);
    await ui.field("Port").fill("70000");
    await ui.press("Add link");
    assert.match(await ui.faultAt("Port"), /from 1 to 65535/);
    await ui.field("Port").fill("8123");
    await ui.press("Add link");

    const row = ui.row("8123-sbx-");
    await ui.see("Private", row);
    await eventually("the server is up", async () => (await server.refresh()).output_bytes > 0);
    const [tab] = await Promise.all([
      ui.page.context().waitForEvent("page"),
      ui.press("Open", row),
    ]);
    await ui.see("From the guest", tab);
    assert.equal(await tab.evaluate(() => window.opener), null);
    await tab.goto("/console/icon.svg");
    const hasKey = (page) => page.evaluate(() => "glac.key" in sessionStorage);
    assert.deepEqual([await hasKey(tab), await hasKey(ui.page)], [false, true]);
    await tab.close();

    await ui.press("Make public", row);
    await ui.confirm("Make public");
    assert.deepEqual((await box.refresh()).public_ports, [9, 8123]);
    await ui.press("Make private", row);
    await ui.see(/^Private$/, row);
    assert.deepEqual((await box.refresh()).public_ports, [9]);
  },
);
