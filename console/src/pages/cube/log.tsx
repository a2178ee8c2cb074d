import type { AppLog, LoggedRequest } from "glac";
import { useMemo, useState } from "preact/hooks";
import { instant, latency, number, secondOfDay } from "../../logic/format.ts";
import { plain } from "../../logic/transcript.ts";
import { KEPT_LINES, useCubeLog } from "../../state/cube-log.ts";
import { messageOf } from "../../state/errors.ts";
import { href } from "../../state/router.ts";
import { optionsOf, Segments } from "../../ui/button.tsx";
import { Card } from "../../ui/layout.tsx";
import { useTail } from "../../ui/tail.ts";
import type { TabProps } from "./tab.ts";

const FILTERS = { all: "All", requests: "Requests", output: "Output" };

export function LogTab({ cube }: TabProps) {
  const { lines, error } = useCubeLog(cube.id);
  const [filter, setFilter] = useState<keyof typeof FILTERS>("all");
  const rows = useMemo(
    () =>
      lines
        .filter(({ request }) => filter === "all" || (filter === "requests") === Boolean(request))
        .map((line) => <Line key={line.id} line={line} />),
    [lines, filter],
  );
  const box = useTail<HTMLDivElement>([rows]);
  const filters = (
    <Segments label="Lines" value={filter} options={optionsOf(FILTERS)} onChange={setFilter} />
  );
  const isCut = lines.length === KEPT_LINES;
  return (
    <Card title="Log" aside={filters}>
      <div class="listing lines mono" {...box}>
        {rows.length > 0 ? rows : <span class="faint">Waiting for lines…</span>}
      </div>
      {(isCut || error !== undefined) && (
        <footer>
          {error !== undefined && <span class="fault">{messageOf(error)}</span>}
          {isCut && (
            <span>
              These are from the last {number(KEPT_LINES)} lines. <code>glac cubes logs</code>{" "}
              prints all that is kept.
            </span>
          )}
        </footer>
      )}
    </Card>
  );
}

function Line({ line: { at, source, version, instance, text, request } }: { line: AppLog }) {
  return (
    <p>
      <time dateTime={at} title={instant(Date.parse(at))}>
        {secondOfDay(Date.parse(at))}
      </time>
      <span class="origin">
        {version != null && `v${version} `}
        {instance && (
          <a href={href(`sandboxes/${instance}`)} title={instance} tabIndex={-1}>
            {instance.slice(0, 8)}
          </a>
        )}
      </span>
      <span class={source}>{request ? <Request {...request} /> : plain(text)}</span>
    </p>
  );
}

function Request({ method, path, status, duration_ms, wake_ms }: LoggedRequest) {
  return (
    <>
      <strong class={status >= 500 ? "stderr" : undefined}>{status}</strong> {method} {path}{" "}
      <span class="faint">{latency(duration_ms)}</span>
      {wake_ms != null && <span class="wake"> woke in {latency(wake_ms)}</span>}
    </>
  );
}
