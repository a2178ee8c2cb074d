/** Reading from the server for as long as a component is shown. */

import { ConnectionError } from "glac";
import { type Inputs, useEffect, useMemo, useState } from "preact/hooks";
import { useSession } from "./session.ts";
import { pause, whileVisible } from "./time.ts";

export interface Loaded<T> {
  value?: T;
  error?: unknown;
  /** Reads again, and keeps the value until then. */
  reload: () => void;
}

/** An effect whose signal is aborted when its inputs change or its component goes. */
export function useTask(task: (signal: AbortSignal) => void, inputs: Inputs): void {
  useEffect(() => {
    const life = new AbortController();
    task(life.signal);
    return () => life.abort();
  }, inputs);
}

/**
 * Reads once for each set of inputs or, with `everyMs`, again and again while the tab is in view.
 * A read that fails for want of a server is made again when that is back.
 */
export function useLoad<T>(
  load: (signal: AbortSignal) => Promise<T>,
  inputs: Inputs,
  everyMs?: number,
): Loaded<T> {
  const session = useSession();
  const subject = useMemo(() => ({}), inputs);
  const [result, setResult] = useState<{ subject: object; value?: T; error?: unknown }>();
  const [round, setRound] = useState(0);
  const reload = () => setRound((round) => round + 1);
  const { value, error } = result?.subject === subject ? result : {};

  const read = async (signal: AbortSignal) => {
    try {
      const value = await load(signal);
      if (!signal.aborted) setResult({ subject, value });
    } catch (error) {
      if (signal.aborted) return;
      session.report(error);
      setResult((last) => ({ ...(last?.subject === subject && last), subject, error }));
    }
  };
  const poll = async (ms: number, signal: AbortSignal) => {
    while (!signal.aborted) await read(signal).then(() => pause(ms, signal));
  };
  useTask(
    (signal) => {
      if (everyMs === undefined) void read(signal);
      else whileVisible(signal, (visit) => void poll(everyMs, visit));
    },
    [subject, round],
  );

  const isLost = error instanceof ConnectionError;
  useEffect(() => {
    if (!isLost) return;
    const retry = (online: boolean) => online && reload();
    retry(session.online.value);
    return session.online.watch(retry);
  }, [error]);

  // The frame tells of a lost server, once for the whole page.
  return { value, error: isLost ? undefined : error, reload };
}
