// Prints what the SDK adds to a call, and its peak memory in a transfer, as one JSON object.
// Usage: bench.js [MIB], with GLAC_API_URL and GLAC_API_KEY set. The file is 1,024 MiB by default.

import { execFile } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Glac } from "glac";

const WARM_UP = 50;
const ROUNDS = 300;
const mebibytes = Number(process.argv[2] ?? 1024);

const glac = new Glac();
const agent = new http.Agent({ keepAlive: true });

/** The same call as the SDK's, idempotency key included. */
function rawRun(id) {
  const headers = {
    authorization: `Bearer ${process.env.GLAC_API_KEY}`,
    "content-type": "application/json",
    "idempotency-key": randomUUID(),
  };
  return new Promise((resolve, reject) => {
    http
      .request(`${glac.url}/v1/sandboxes/${id}/run`, { method: "POST", headers, agent })
      .on("response", (response) => resolve(json(response)))
      .on("error", reject)
      .end(JSON.stringify({ command: ["true"] }));
  });
}

async function medians(calls) {
  const times = calls.map(() => []);
  for (let round = 0; round < WARM_UP + ROUNDS; round++) {
    // Each goes first in turn.
    for (const index of round % 2 ? [0, 1] : [1, 0]) {
      const start = performance.now();
      const result = await calls[index]();
      if (round >= WARM_UP) times[index].push(performance.now() - start);
      if (result.exit_code !== 0) throw new Error(`the call failed: ${JSON.stringify(result)}`);
    }
  }
  return times.map((all) => all.sort((a, b) => a - b)[ROUNDS / 2]);
}

async function peakMib(...args) {
  const program = fileURLToPath(new URL("transfer.js", import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [program, ...args]);
  return Number(stdout) / 1024;
}

const folder = await mkdtemp(join(tmpdir(), "glac-bench-"));
const sandbox = await glac.sandboxes.create();
try {
  await sandbox.wait();
  const [sdk_ms, raw_ms] = await medians([() => sandbox.run(["true"]), () => rawRun(sandbox.id)]);

  const local = join(folder, "file");
  await writeFile(local, Array(mebibytes).fill(randomBytes(1 << 20)));
  const upload_peak_mib = await peakMib("upload", sandbox.id, local, "/srv/file");
  await rm(local);
  const download_peak_mib = await peakMib("download", sandbox.id, "/srv/file", local);

  const figures = { sdk_ms, raw_ms, upload_peak_mib, download_peak_mib };
  const rounded = (_, value) => (typeof value === "number" ? Number(value.toFixed(2)) : value);
  console.log(JSON.stringify(figures, rounded));
} finally {
  await rm(folder, { recursive: true });
  await sandbox.delete();
}
