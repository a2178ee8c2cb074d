/** The project's events, on one stream that every page shares. */

import type { Glac, SandboxEvent } from "glac";
import { extended, type History, newest } from "../logic/history.ts";
import { Cell } from "./cell.ts";

export const KEPT_EVENTS = 1000;

/** Events come in bursts, which are drawn once each. */
const GATHER_MS = 30;

export function readHistory(
  glac: Glac,
  sandbox: string | undefined,
  signal: AbortSignal,
): Promise<History> {
  return newest(async (after, limit) => {
    const events = [];
    for await (const event of glac.events.list({ after, sandbox, limit, signal })) {
      if (events.push(event) === limit) break;
    }
    return events;
  }, KEPT_EVENTS);
}

export class Feed {
  readonly history = new Cell<History | undefined>(undefined);
  /** Each burst of new events, in turn. */
  readonly latest = new Cell<readonly SandboxEvent[]>([]);
  #after: string | undefined;
  #gathered: SandboxEvent[] = [];

  constructor(private readonly glac: Glac) {}

  /** Finds where to follow from, unless that is known. */
  async begin(signal: AbortSignal): Promise<void> {
    if (this.history.value) return;
    const history = await readHistory(this.glac, undefined, signal);
    this.#after = history.events.at(-1)?.id;
    this.history.set(history);
  }

  async follow(signal: AbortSignal): Promise<void> {
    for await (const event of this.glac.events.follow({ after: this.#after, signal })) {
      this.#after = event.id;
      if (this.#gathered.push(event) === 1) setTimeout(() => this.#publish(), GATHER_MS);
    }
  }

  #publish(): void {
    const events = this.#gathered.splice(0);
    if (this.history.value) this.history.set(extended(this.history.value, events, KEPT_EVENTS));
    this.latest.set(events);
  }
}
