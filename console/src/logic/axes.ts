/** Where charts put their ticks. */

import { DAY, HOUR, MINUTE, SECOND } from "./format.ts";
import type { Period } from "./timeline.ts";

/** Round values from zero to the first that is not below `max`, in at most four steps. */
export function valueTicks(max: number): number[] {
  if (!(max > 0)) return [0, 1];
  const power = 10 ** Math.floor(Math.log10(max / 4));
  // Twelve digits drop the noise of binary fractions, as in 3 × 0.1.
  const tick = (step: number, index: number) => Number((step * index).toPrecision(12));
  const step = ([1, 2, 5, 10].find((factor) => tick(factor * power, 4) >= max) ?? 20) * power;
  const ticks = [0];
  while (tick(step, ticks.length - 1) < max) ticks.push(tick(step, ticks.length));
  return ticks;
}

const TIME_STEPS = [
  ...[1, 2, 5, 10, 15, 30].map((n) => n * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7].map((n) => n * DAY),
];

/** At most `most` round times in a period, on a clock that is `offset` ms ahead of UTC. */
export function timeTicks(
  { from, to }: Period,
  most: number,
  offset: number,
): { step: number; ticks: number[] } {
  const least = (to - from) / most;
  const step = TIME_STEPS.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;
  const ticks = [];
  for (let at = Math.ceil((from + offset) / step) * step - offset; at < to; at += step) {
    ticks.push(at);
  }
  return { step, ticks };
}
