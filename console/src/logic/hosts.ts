/** Regions and hosts, in words. Those that are not known here are shown by their own names. */

import type { Host, Region } from "glac";
import { count } from "./format.ts";

const NAMES: Partial<Record<Region, string>> = {
  na: "North America",
  eu: "Europe",
  ap: "Asia-Pacific",
};

export const REGIONS: readonly Region[] = Object.keys(NAMES);

export function regionName(region: Region): string {
  return NAMES[region] ?? region;
}

/** What a drain that gave this answer has come to. */
export function describeDrain({ name, sandboxes, object_store }: Host): string {
  if (sandboxes === 0) return `${name} has been drained`;
  const why = object_store ? "those with volumes cannot leave" : "it has no object store";
  return `${name} still has ${count(sandboxes, "sandbox", "sandboxes")}: ${why}`;
}
