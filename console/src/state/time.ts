/** Waiting, and the clock that relative times are shown by. */

import { Cell, useCell } from "./cell.ts";

const tick = new Cell(0);
setInterval(() => document.hidden || tick.set(tick.value + 1), 1000);

/** The time, in a component that is drawn again every second. */
export function useNow(): number {
  useCell(tick);
  return Date.now();
}

/** Ends early, and with no error, if the signal is aborted. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal.addEventListener("abort", end);
  });
}

/**
 * Runs `work` afresh each time that the tab comes into view, and aborts it when the tab is hidden.
 * A browser has six HTTP/1.1 connections to a server for all its tabs, so hidden ones must hold none.
 */
export function whileVisible(signal: AbortSignal, work: (signal: AbortSignal) => void): void {
  let visit: AbortController | undefined;
  const update = () => {
    visit?.abort();
    if (document.hidden || signal.aborted) return;
    visit = new AbortController();
    work(visit.signal);
  };
  document.addEventListener("visibilitychange", update, { signal });
  signal.addEventListener("abort", update);
  update();
}
