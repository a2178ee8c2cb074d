/** A sandbox's status and its sleep tier, as the one thing that the console shows. */

import type { SandboxInfo } from "glac";

export const PHASES = ["starting", "running", "paused", "saved", "disk", "failed"] as const;
export type Phase = (typeof PHASES)[number];

export const ASLEEP: readonly Phase[] = ["paused", "saved", "disk"];

export const PHASE_NAMES: Record<Phase, string> = {
  starting: "Starting",
  running: "Running",
  paused: "Paused",
  saved: "Saved",
  disk: "On disk",
  failed: "Failed",
};

export function sleepPhase(tier: string | null | undefined): Phase {
  return tier === "saved" || tier === "disk" ? tier : "paused";
}

export function phaseOf(sandbox: SandboxInfo): Phase {
  if (sandbox.status === "sleeping") return sleepPhase(sandbox.sleep_tier);
  return PHASES.find((phase) => phase === sandbox.status) ?? "starting";
}
