// The short way to ask for checkpoints.

import type { CheckpointRequest } from "../generated/schema.js";

/** A request whose `checkpoint` may also be a number, which stands for its `every_seconds`. */
export type WithCheckpointSeconds<Request> = Omit<Request, "checkpoint"> & {
  /** Turns checkpoints on. A number is the seconds between them, and null means off. */
  checkpoint?: CheckpointRequest | number | null;
};

export function checkpointRequest(
  given: CheckpointRequest | number | null | undefined,
): CheckpointRequest | null | undefined {
  return typeof given === "number" ? { every_seconds: given } : given;
}
