import assert from "node:assert/strict";
import { inBrowser } from "../support/suite.js";
import { MARKUP, operator, operatorKey, sharedSandbox } from "../support/world.js";

const listed = (ui) =>
  ui.page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name: "Hosts" });

inBrowser("a project sees where its sandbox is, and is offered no list of hosts", async (ui) => {
  const { id, info } = await sharedSandbox();
  await ui.open("hosts");
  await ui.see(/operator/, ui.page.getByRole("alert"));
  await ui.open(`sandboxes/${id}`);
  await ui.see(`${info.host}, North America`);
  assert.equal(await listed(ui).count(), 0);
});

inBrowser("the operator drains, readmits and removes hosts, and is asked first", async (ui) => {
  const [real] = await operator.hosts.list().all();
  await ui.page.goto("/console");
  await ui.signIn(operatorKey);
  await listed(ui).click();
  await ui.see("Ready", ui.row(real.name));
  await ui.press(`Drain ${real.name}`);
  await ui.confirm("Drain host");
  await ui.see("This is the only host", ui.page.getByRole("alert"));

  // The server is one machine, so a cluster is put into its answers.
  const busy = { ...real, name: "busy", region: "eu", sandboxes: 3, object_store: "s3://eu" };
  const hosts = [busy, { ...real, name: MARKUP, status: "lost", memory_total_bytes: 0 }];
  const calls = [];
  await ui.page.route(/\/v1\/hosts/, (route) => {
    const [method, { pathname }] = [route.request().method(), new URL(route.request().url())];
    if (method === "GET") return route.fulfill({ json: { hosts } });
    calls.push(`${method} ${decodeURIComponent(pathname)}`);
    if (method === "DELETE") {
      hosts.pop();
      return route.fulfill({ status: 204 });
    }
    const status = pathname.endsWith("drain") ? "draining" : "ready";
    return route.fulfill({ json: Object.assign(busy, { status, sandboxes: 1 }) });
  });
  await ui.see("Europe", ui.row("busy"));
  await ui.see("Not reported", ui.row(MARKUP));
  await ui.press(`Readmit ${MARKUP}`);
  await ui.confirm("Cancel");

  await ui.press("Drain busy");
  await ui.confirm("Drain host");
  await ui.see("busy still has 1 sandbox: those with volumes cannot leave");
  await ui.press("Readmit busy");
  await ui.confirm("Readmit host");
  await ui.see("Ready", ui.row("busy"));
  await ui.press(`Remove ${MARKUP}`);
  await ui.confirm("Remove host");
  await ui.row(MARKUP).waitFor({ state: "detached" });
  assert.deepEqual(calls, [
    "POST /v1/hosts/busy/drain",
    "POST /v1/hosts/busy/readmit",
    `DELETE /v1/hosts/${MARKUP}`,
  ]);
});

inBrowser("a sandbox is asked for in the region that was chosen", async (ui) => {
  await ui.open("sandboxes/_new");
  await ui.field("Region").selectOption("Europe");
  await ui.press("Create sandbox");
  await ui.see(/\beu\b/, ui.page.getByRole("alert"));
});
