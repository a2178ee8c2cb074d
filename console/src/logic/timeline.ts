/** A sandbox's events, read as the stretches of time that it spent in each phase. */

import type { SandboxEvent } from "glac";
import { type Phase, sleepPhase } from "./phase.ts";

/** From `from` up to, but not including, `to`, in milliseconds since the epoch. */
export interface Period {
  from: number;
  to: number;
}

export interface Span extends Period {
  phase: Phase;
  /** The event that began it. */
  event: SandboxEvent;
}

/** The phase that an event leads to, if it changes that. */
export function phaseAfter({ type, data }: SandboxEvent): Phase | undefined {
  switch (type) {
    case "sandbox.created":
      return "starting";
    case "sandbox.started":
    case "sandbox.woke":
      return "running";
    case "sandbox.slept":
      return sleepPhase(data.tier);
    case "sandbox.saved":
      return "saved";
    case "sandbox.stopped":
      return data.cause === "restart" ? "starting" : "disk";
    case "sandbox.memory_lost":
      return "disk";
    case "sandbox.failed":
      return "failed";
    default:
      return undefined;
  }
}

/** Spans with no gap between them, from the first event until `now` or the deletion. */
export function spansOf(events: readonly SandboxEvent[], now: number): Span[] {
  const spans: Span[] = [];
  for (const event of events) {
    const last = spans.at(-1);
    // The order of events is sure, but the server's clock may have stepped back between them.
    const at = Math.max(Date.parse(event.at), last?.from ?? -Infinity);
    if (event.type === "sandbox.deleted") {
      if (last) last.to = at;
      break;
    }
    const phase = phaseAfter(event);
    if (phase === undefined || phase === last?.phase) continue;
    if (last) last.to = at;
    spans.push({ phase, event, from: at, to: Math.max(at, now) });
  }
  return spans;
}

export function clip(spans: readonly Span[], { from, to }: Period): Span[] {
  return spans
    .filter((span) => span.to > from && span.from < to)
    .map((span) => ({ ...span, from: Math.max(span.from, from), to: Math.min(span.to, to) }));
}

export function timeIn(spans: readonly Span[], phases: readonly Phase[]): number {
  return spans.reduce(
    (sum, span) => sum + (phases.includes(span.phase) ? span.to - span.from : 0),
    0,
  );
}

/** What to draw for one phase. Spans closer than `resolution` join, which bounds their number. */
export function lane(spans: readonly Span[], phase: Phase, resolution: number): Period[] {
  const marks: Period[] = [];
  for (const span of spans) {
    if (span.phase !== phase) continue;
    const last = marks.at(-1);
    if (last && span.from - last.to < resolution) last.to = span.to;
    else marks.push({ from: span.from, to: span.to });
  }
  return marks;
}
