import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Desktop } from "glac";
import { eventually, glac, sharedSandbox } from "../support/common.js";

const sandbox = await sharedSandbox({ image: "glac/desktop", limits: { memory_bytes: 2 ** 31 } });
const desktop = new Desktop(sandbox);

test("a screenshot is a PNG of the screen's size", async () => {
  const png = Buffer.from(await desktop.screenshot());
  assert.equal(png.toString("latin1", 1, 4), "PNG");
  assert.deepEqual(
    { width: png.readUInt32BE(16), height: png.readUInt32BE(20) },
    await desktop.size(),
  );
});

test("the image takes every action of the pointer, and names a bad one", async () => {
  await desktop.move(600, 400);
  await desktop.click(600, 400, { count: 2 });
  await desktop.drag(600, 400, 650, 450);
  await desktop.scroll(600, 400, "left", 1);
  await assert.rejects(desktop.click(1, 1, { button: "fourth" }), { code: "desktop_failed" });
});

test("what is typed reaches the program that was launched", async () => {
  await desktop.launch("xterm");
  await desktop.type("echo $(id -un) typed >/tmp/typed");
  await desktop.press("Return");
  await eventually(async () => (await sandbox.run("cat /tmp/typed")).stdout === "user typed\n");
});

test("the viewer's link opens with its token", async () => {
  const { host, searchParams } = new URL(await desktop.viewerUrl());
  const headers = { host, "glac-token": searchParams.get("sandbox_token") };
  const [response] = await once(http.get(glac.url, { headers }), "response");
  assert.equal(response.statusCode, 200);
  assert.match(await text(response), /<(!doctype|html)/i);
  assert.deepEqual(sandbox.info.awake_ports, [6080]);
});
