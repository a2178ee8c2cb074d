/** Hooks that follow one sandbox. None of them wakes it, or keeps it awake. */

import type { SandboxInfo } from "glac";
import { useEffect, useMemo, useState } from "preact/hooks";
import { SECOND } from "../logic/format.ts";
import { extended, type History } from "../logic/history.ts";
import { useCell } from "./cell.ts";
import { KEPT_EVENTS, readHistory } from "./feed.ts";
import { type Loaded, useLoad } from "./load.ts";
import { useSession } from "./session.ts";

/** By its id or name. It is undefined until the list has come, and null if it is not in that. */
export function useSandbox(reference: string): SandboxInfo | null | undefined {
  const { fleet } = useSession();
  const all = useCell(fleet.sandboxes);
  const info =
    all && (all.get(reference) ?? [...all.values()].find(({ name }) => name === reference) ?? null);
  const id = info?.id;
  useEffect(() => {
    const timer = setInterval(() => id && fleet.touch(id), 3 * SECOND);
    return () => clearInterval(timer);
  }, [id]);
  return info;
}

export function useHistory(id: string): Loaded<History> {
  const { glac, feed } = useSession();
  const [live, setLive] = useState<History>({ events: [], partial: false });
  useEffect(
    () =>
      feed.latest.watch((events) => {
        const own = events.filter(({ sandbox }) => sandbox === id);
        if (own.length > 0) setLive((live) => extended(live, own, KEPT_EVENTS));
      }),
    [id],
  );
  const past = useLoad((signal) => readHistory(glac, id, signal), [id]);
  const value = useMemo(
    () => past.value && extended(past.value, live.events, KEPT_EVENTS),
    [past.value, live],
  );
  return { ...past, value };
}
