// When to send a call again.

import { ApiError, hasCode } from "../errors.js";
import { sleep } from "../waiting.js";

const FIRST_DELAY_MS = 25;
const LONGEST_DELAY_MS = 1000;

/** An attempt that lasted this long was working, so its failure begins a new outage. */
const HEALTHY_MS = 15_000;

/**
 * What sending a call twice would do: no more than sending it once, or its work twice unless the
 * server refused it.
 */
export type Repeat = "harmless" | "if_refused";

/** The attempts at one call, or at one stream. */
export class Retry {
  /** Whether an attempt may have been carried out, although its answer never came. */
  perhapsDone = false;
  readonly #repeat: Repeat;
  readonly #patienceMs: number;
  /** A server that has never answered is more likely absent than restarting. */
  #serverSeen: boolean;
  #outageBegan: number | undefined;
  #attemptBegan = performance.now();
  #delayMs = FIRST_DELAY_MS;

  constructor(repeat: Repeat, patienceMs: number, serverSeen: boolean) {
    this.#repeat = repeat;
    this.#patienceMs = patienceMs;
    this.#serverSeen = serverSeen;
  }

  /** Notes that a stream has moved on, which ends the outage. */
  progressed(): void {
    this.#serverSeen = true;
    this.#outageBegan = undefined;
    this.#delayMs = FIRST_DELAY_MS;
  }

  /** Waits until it is time for the next attempt, or throws the error again. */
  async after(error: unknown, signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    const isBroken = hasCode(error, "connection_broken");
    // With `moved`, it came to a host that the sandbox has left, which did nothing with it.
    const isRefused = error instanceof ApiError && (error.retryable || error.code === "moved");
    const isAbsent = hasCode(error, "unreachable") && this.#serverSeen;
    // A host may be lost in the middle of a call.
    const isInDoubt = isBroken || hasCode(error, "node_unavailable");
    if (!(isInDoubt ? this.#repeat === "harmless" : isRefused || isAbsent)) throw error;
    this.perhapsDone ||= isInDoubt;
    this.#serverSeen = true;

    const now = performance.now();
    if (isBroken && now - this.#attemptBegan >= HEALTHY_MS) this.progressed();
    // Chance keeps the calls that failed together from coming back together.
    const backOff = this.#delayMs * (1 - Math.random() / 4);
    const delay = Math.max(backOff, (isRefused && error.retry_after_ms) || 0);
    this.#outageBegan ??= now;
    if (now - this.#outageBegan + delay > this.#patienceMs) throw error;
    this.#delayMs = Math.min(LONGEST_DELAY_MS, this.#delayMs * 2);
    this.#attemptBegan = now + delay;
    await sleep(delay, signal);
  }
}
