/** Events and egress, in words. Types and causes that are not known here are shown by their own names. */

import type { Egress, SandboxEvent } from "glac";
import { duration, instant, sentence } from "./format.ts";

const CAUSES: Partial<Record<string, string>> = {
  call: "for a call",
  timer: "for a timer",
  packet: "for a packet",
  input: "for input",
  idle: "when idle",
  plan: "to fit the plan",
  spend_cap: "at the spend cap",
  suspension: "at its set time",
  no_capacity: "because the host was short of memory",
  restart: "for a restart",
  guest: "by itself",
  failed_save: "because its save failed",
  drain: "because its host was drained",
  recovery: "as the server found when it started",
};

const MOVES: Partial<Record<string, string>> = {
  host_lost: "because its host was lost",
  host_stopped: "because its host was shut down",
  drain: CAUSES.drain,
};

const words = (code: string) => code.replaceAll("_", " ");

export function eventTitle({ type }: SandboxEvent): string {
  return type === "sandbox.slept" ? "Fell asleep" : sentence(words(type.replace(/^sandbox\./, "")));
}

/** Reads on from the title. */
export function eventDetail({ type, data }: SandboxEvent): string {
  const { tier, cause, image, duration_ms, failure_code, reason, with_processes, state_at } = data;
  const parts = [
    image && `from ${image}`,
    data.from && data.to && `from ${data.from} to ${data.to}`,
    cause && (CAUSES[cause] ?? `cause: ${words(cause)}`),
    tier && (type === "sandbox.woke" ? `from the ${tier} tier` : `into the ${tier} tier`),
    typeof duration_ms === "number" && `in ${duration(duration_ms)}`,
    failure_code && words(failure_code),
    reason && (MOVES[reason] ?? reason),
    with_processes === true && "with its processes",
    with_processes === false && "from its disk, without its processes",
    state_at && `as it was on ${instant(Date.parse(state_at))}`,
  ];
  return parts.filter(Boolean).join(", ");
}

export function describeEgress(egress: Egress | undefined): string {
  const { allow = [], deny = [] } = egress ?? {};
  const but = deny.length > 0 ? `, but not ${deny.join(", ")}` : "";
  if (egress?.default !== "deny") return `To the internet${but}`;
  return allow.length > 0 ? `Only to ${allow.join(", ")}${but}` : "Closed";
}
