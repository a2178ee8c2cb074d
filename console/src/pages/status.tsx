/** A sandbox's state, in a badge and in words. */

import type { Progress, SandboxInfo } from "glac";
import { ago, sentence } from "../logic/format.ts";
import { PHASE_NAMES, phaseOf } from "../logic/phase.ts";
import { useNow } from "../state/time.ts";
import { Badge } from "../ui/marks.tsx";

export function StateBadge({ info }: { info: SandboxInfo }) {
  const phase = phaseOf(info);
  if (info.status !== "sleeping") return <Badge tone={phase}>{sentence(info.status)}</Badge>;
  return (
    <Badge tone={phase} icon="moon">
      Asleep · {PHASE_NAMES[phase].toLowerCase()}
    </Badge>
  );
}

export function progressOf(progress: Progress | null | undefined): string {
  if (!progress) return "Getting ready";
  const { stage, done_bytes, total_bytes } = progress;
  const share = total_bytes > 0 ? `, ${Math.floor((100 * done_bytes) / total_bytes)}%` : "";
  return sentence(stage.replaceAll("_", " ")) + share;
}

function explain(info: SandboxInfo, now: number): string {
  const { status, awake_because, sleeping_since } = info;
  if (status === "starting") return progressOf(info.progress);
  if (status === "failed") return sentence(info.failure?.split(/[;\n]/)[0] ?? "");
  if (awake_because) return `Awake because ${awake_because}`;
  return sleeping_since ? `Fell asleep ${ago(Date.parse(sleeping_since), now)}` : "";
}

/** Why it is awake, since when it sleeps, how far it has started, or why it failed. */
export function Why({ info }: { info: SandboxInfo }) {
  const text = explain(info, useNow());
  return <span title={text}>{text}</span>;
}
