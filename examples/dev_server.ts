// A dev server in a sandbox, behind a link: upload a site, start it, and watch an edit arrive.
//
//   npx tsx dev_server.ts        (in a project that has the package `glac`)

import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { createInterface } from "node:readline/promises";
import { text } from "node:stream/consumers";
import { Glac } from "glac";

const PORT = 8000;
const page = (heading: string) => `<link rel="stylesheet" href="style.css"><h1>${heading}</h1>`;

const glac = new Glac();
await using sandbox = await glac.sandboxes.create({
  metadata: { example: "dev-server" },
  // In case this program is killed before it can delete the sandbox.
  delete_after_idle_ms: 3_600_000,
});

// For a local folder, `files.upload("./site", "/srv/site")` does this in one call.
await sandbox.files.write("/srv/site/index.html", page("Hello from a microVM"));
await sandbox.files.write("/srv/site/style.css", "h1 { font-family: sans-serif; color: teal }");

const server = await sandbox.exec(["python3", "-u", "-m", "http.server", `${PORT}`], {
  cwd: "/srv/site",
});
let log = "";
for await (const output of server) {
  log += output.text;
  if (log.includes("Serving HTTP")) break;
}
if (!log.includes("Serving HTTP")) throw new Error(`the server did not start: ${log}`);

// The port is private. The token in the link opens it, for an hour.
const link = new URL(await sandbox.url(PORT, { token: true }));
console.log(`link: ${link.href}`);

console.log(`before: ${await visit(link)}`);
await sandbox.files.write("/srv/site/index.html", page("Edited while it runs"));
console.log(`after: ${await visit(link)}`);

if (process.stdin.isTTY) {
  const prompt = createInterface({ input: process.stdin, output: process.stdout });
  await prompt.question("Open the link, then press Enter to delete the sandbox. ");
  prompt.close();
}

/** Browsers resolve `*.localhost` and Node may not, so this names the link's host to the API. */
async function visit({ host, searchParams }: URL): Promise<string> {
  const headers = { host, "glac-token": searchParams.get("sandbox_token") ?? "" };
  const request = (glac.url.startsWith("https:") ? https : http).get(glac.url, { headers });
  const [response] = (await once(request, "response")) as [IncomingMessage];
  if (response.statusCode !== 200) throw new Error(await text(response));
  return text(response);
}
