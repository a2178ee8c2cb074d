// Opens a desktop's viewer, waits to see the magenta window on it, and types into that.
// Usage: viewer.js URL SERVER_ADDRESS. It prints a line when it has, and leaves when its input ends.

import { execFileSync } from "node:child_process";
import { text } from "node:stream/consumers";
import { chromium } from "playwright-core";

const [url, address] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: [`--host-resolver-rules=MAP *.localhost ${address}, MAP * ~NOTFOUND`],
});
const page = await browser.newPage();
page.setDefaultTimeout(180_000);
await page.goto(url);
await page.waitForFunction(() => {
  const screen = document.querySelector("#noVNC_container canvas");
  const [red, green, blue] = screen?.getContext("2d").getImageData(900, 600, 1, 1).data ?? [];
  return screen?.width === 1280 && red > 200 && green < 50 && blue > 200;
});
await page.click("#noVNC_container canvas");
await page.keyboard.type("from the viewer\n", { delay: 50 });
console.log("typed");
await text(process.stdin);
await browser.close();
