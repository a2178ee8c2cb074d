/** A cube's state and its address. */

import type { App } from "glac";
import { sentence } from "../../logic/format.ts";
import { Badge } from "../../ui/marks.tsx";

export function CubeBadge({ info: { status, instances } }: { info: App }) {
  if (status === "failed") return <Badge tone="failed">Failed</Badge>;
  if (status !== "ready") return <Badge tone="starting">{sentence(status)}</Badge>;
  if (instances.running + instances.starting > 0) return <Badge tone="running">Ready</Badge>;
  return (
    <Badge tone="saved" icon="moon">
      Ready · asleep
    </Badge>
  );
}

export function Address({ info: { url, name } }: { info: App }) {
  if (!url) return <span class="faint">Private, as {name}.internal</span>;
  return (
    <a class="link" href={url} target="_blank" rel="noreferrer">
      {url}
    </a>
  );
}
