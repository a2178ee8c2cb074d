// One transfer in a process of its own, which then prints its peak memory in KiB.
// Usage: transfer.js upload|download SANDBOX FROM TO

import { readFileSync } from "node:fs";
import { Glac } from "glac";

const [direction, id, from, to] = process.argv.slice(2);
await new Glac().sandboxes.handle(id).files[direction](from, to);
// `maxRSS` would count the parent's memory too, which this process had until its exec.
console.log(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]);
