/**
 * The newest events, without reading all the older ones.
 *
 * The API lists events oldest first, and keeps 30 days of them. But an id is a number that only
 * grows, so the place where the last page begins can be searched for: by doubling steps until a page
 * reaches the end, and then by halves. The console ships inside its server, so it may know that.
 */

import type { SandboxEvent } from "glac";

/** The first `limit` events after an id. */
export type ReadEvents = (after: string | undefined, limit: number) => Promise<SandboxEvent[]>;

export interface History {
  /** Oldest first. */
  events: readonly SandboxEvent[];
  /** Whether there may be older ones. */
  partial: boolean;
}

const PREFIX = "evt-";
const positionOf = (id: string) => Number(id.slice(PREFIX.length));
const idAt = (position: number) => PREFIX + String(position).padStart(20, "0");

/** All events if there are fewer than `limit`, and otherwise at least the last half as many. */
export async function newest(read: ReadEvents, limit: number): Promise<History> {
  // The page after `low` is full, and the page after `high` is short.
  let low = 0;
  let high = Infinity;
  let events = await read(undefined, limit);
  if (events.length < limit) return { events, partial: false };
  for (let position = 0; ;) {
    const [first] = events;
    if (first && events.length === limit) low = positionOf(first.id) - 1;
    else if (events.length >= limit / 2) break;
    else high = position;
    if (high - low <= 1) break;
    position = high === Infinity ? 2 * low + limit : Math.floor((low + high) / 2);
    events = await read(idAt(position), limit);
  }
  return { events, partial: true };
}

/** The history with more events, which may repeat some that it has, and within `limit`. */
export function extended(history: History, more: readonly SandboxEvent[], limit: number): History {
  const last = history.events.at(-1)?.id ?? "";
  const events = [...history.events, ...more.filter((event) => event.id > last)];
  return { events: events.slice(-limit), partial: history.partial || events.length > limit };
}
