/** Cubes: their instances, their last hour, and their settings in words. */

import type { App, AppMinute, AppVersion, InstanceCounts, SandboxInfo } from "glac";
import { MIB, MINUTE } from "./format.ts";

/** The server's defaults. */
export const DEFAULT_MEMORY_BYTES = 256 * MIB;
export const DEFAULT_MAX = 10;

/** Which cube a sandbox is an instance of. Only the platform can set `product`. */
export function cubeOf({ metadata }: Pick<SandboxInfo, "metadata">) {
  const { product, app, app_version, app_key } = metadata;
  if (product !== "cube" || app === undefined) return undefined;
  return { name: app, version: app_version, key: app_key };
}

export function describeInstances({ running, starting, sleeping }: InstanceCounts): string {
  const counts = Object.entries({ running, starting, asleep: sleeping });
  const parts = counts
    .filter(([, count]) => count > 0)
    .map(([state, count]) => `${count} ${state}`);
  return parts.join(", ") || "None";
}

export function describeKeys({ keys }: Pick<App, "keys">): string | undefined {
  if (!keys) return undefined;
  return keys.header ? `The header ${keys.header}` : `Segment ${keys.path_segment} of the path`;
}

/** Sixty minutes, with those that had no request. The last is now's, or the server's if that is ahead. */
export function lastHour(minutes: readonly AppMinute[], now: number) {
  const busy = new Map(minutes.map((minute) => [Date.parse(minute.at), minute]));
  const last = Math.max(now - (now % MINUTE), ...busy.keys());
  return Array.from({ length: 60 }, (_, index) => {
    const at = last - (59 - index) * MINUTE;
    const { requests = 0, errors = 0 } = busy.get(at) ?? {};
    return { at, requests, errors };
  });
}

const NOT_SETTINGS = new Set<string>([
  "app",
  "number",
  "created_at",
  "status",
  "serving",
  "image_digest",
  "progress",
  "failure",
  "failure_code",
] satisfies (keyof AppVersion)[]);

/** The names of the settings in which two versions differ. A tag that has moved changes `image`. */
export function changedSettings(before: AppVersion, after: AppVersion): string[] {
  const digests = [before.image_digest, after.image_digest];
  const hasMoved = digests.every(Boolean) && digests[0] !== digests[1];
  return (Object.keys(after) as (keyof AppVersion)[]).filter(
    (name) =>
      (name === "image" && hasMoved) ||
      (!NOT_SETTINGS.has(name) && JSON.stringify(before[name]) !== JSON.stringify(after[name])),
  );
}
