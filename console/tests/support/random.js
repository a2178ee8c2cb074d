/** Seeded random numbers, so that a failure can be run again. */

import { createHash } from "node:crypto";

/** Runs `check` once for each of `count` seeds, and names the seed that fails. */
export async function forSeeds(count, check) {
  for (let seed = 0; seed < count; seed++) {
    let draws = 0;
    const fraction = () =>
      createHash("sha256").update(`${seed}:${draws++}`).digest().readUInt32BE() / 2 ** 32;
    const below = (limit) => Math.floor(fraction() * limit);
    try {
      await check({ fraction, below, pick: (items) => items[below(items.length)] });
    } catch (cause) {
      throw new Error(`seed ${seed}: ${cause.message}`, { cause });
    }
  }
}
