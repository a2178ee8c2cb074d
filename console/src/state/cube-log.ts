/** The end of a cube's log, followed while the tab is in view. */

import type { AppLog } from "glac";
import { useState } from "preact/hooks";
import { useTask } from "./load.ts";
import { useSession } from "./session.ts";
import { whileVisible } from "./time.ts";

export const KEPT_LINES = 1000;
const DRAW_EVERY_MS = 150;

export function useCubeLog(id: string): { lines: readonly AppLog[]; error?: unknown } {
  const session = useSession();
  const [lines, setLines] = useState<readonly AppLog[]>([]);
  const [error, setError] = useState<unknown>();

  useTask(
    (life) => {
      const gathered: AppLog[] = [];
      let cursor: string | undefined;
      const draw = () => {
        const fresh = gathered.splice(0);
        setLines((lines) => [...lines, ...fresh].slice(-KEPT_LINES));
      };
      const follow = async (signal: AbortSignal) => {
        try {
          const cube = await session.patient.cubes.get(id, { signal });
          setError(undefined);
          for await (const line of cube.followLogs({ tail: KEPT_LINES, cursor, signal })) {
            cursor = line.id;
            if (gathered.push(line) === 1) setTimeout(draw, DRAW_EVERY_MS);
          }
        } catch (error) {
          if (signal.aborted) return;
          session.report(error);
          setError(error);
        }
      };
      whileVisible(life, (signal) => void follow(signal));
    },
    [id],
  );
  return { lines, error };
}
