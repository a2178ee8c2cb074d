import type { SandboxEvent } from "glac";
import { useState } from "preact/hooks";
import { LaneChart } from "../../charts/lanes.tsx";
import { eventDetail, eventTitle } from "../../logic/describe.ts";
import { DAY, duration, HOUR, instant, MINUTE, number, SECOND } from "../../logic/format.ts";
import type { History } from "../../logic/history.ts";
import { ASLEEP, PHASE_NAMES, PHASES } from "../../logic/phase.ts";
import { clip, type Period, type Span, spansOf, timeIn } from "../../logic/timeline.ts";
import { useNow } from "../../state/time.ts";
import { optionsOf, Segments } from "../../ui/button.tsx";
import { Card, Figure } from "../../ui/layout.tsx";
import { Await, Empty } from "../../ui/states.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import type { TabProps } from "./tab.ts";

const WINDOWS = { minutes: "5 minutes", hour: "Hour", day: "Day", all: "All" };
const LENGTHS = { minutes: 5 * MINUTE, hour: HOUR, day: DAY, all: Infinity };
const SHORTEST = 10 * SECOND;

/** The spans, and the last `length` of the time that they cover. */
function useTimeline(events: readonly SandboxEvent[], length: number): [Span[], Period] {
  const now = useNow();
  const spans = spansOf(events, now);
  const end = spans.at(-1)?.to ?? now;
  const from = Math.max(end - length, spans[0]?.from ?? -Infinity, end - 31 * DAY);
  return [spans, { from, to: Math.max(end, from + SHORTEST) }];
}

export function RecentLanes({ events }: { events: readonly SandboxEvent[] }) {
  const [spans, period] = useTimeline(events, HOUR);
  return <LaneChart spans={spans} period={period} />;
}

const COLUMNS: Column<Span>[] = [
  {
    name: "State",
    width: 108,
    cell: ({ phase }) => (
      <div class="row">
        <span class="dot" data-tone={phase} />
        {PHASE_NAMES[phase]}
      </div>
    ),
  },
  { name: "For", width: 90, cell: ({ from, to }) => duration(to - from) },
  {
    name: "How it began",
    needs: "medium",
    cell: ({ event }) => (
      <span class="soft wrap">
        {eventTitle(event)} {eventDetail(event)}
      </span>
    ),
  },
  {
    name: "From",
    width: 138,
    end: true,
    cell: ({ event }) => <time dateTime={event.at}>{instant(Date.parse(event.at))}</time>,
  },
];

export function TimelineTab({ history }: TabProps) {
  return <Await loaded={history}>{(history) => <Timeline history={history} />}</Await>;
}

function Timeline({ history }: { history: History }) {
  const [window, setWindow] = useState<keyof typeof WINDOWS>("all");
  const [spans, period] = useTimeline(history.events, LENGTHS[window]);
  if (spans.length === 0)
    return <Empty icon="lanes" title="Nothing has changed in the last 30 days" />;

  const visible = clip(spans, period);
  const share = (ms: number) => `${Math.round((100 * ms) / (timeIn(visible, PHASES) || 1))}%`;
  const [awake, asleep] = [timeIn(visible, ["running"]), timeIn(visible, ASLEEP)];
  const rows = spans.filter(({ to }) => to >= period.from).reverse();
  const wakes = rows.filter(
    ({ event, from }) => event.type === "sandbox.woke" && from >= period.from,
  );
  const waits = wakes.flatMap(({ event }) => event.data.duration_ms ?? []).sort((a, b) => a - b);
  const median = waits[Math.floor(waits.length / 2)];

  return (
    <>
      <div class="tiles">
        <div class="card tile">
          <Figure name="Awake" tone="running" value={duration(awake)} unit={share(awake)} />
        </div>
        <div class="card tile">
          <Figure name="Asleep" tone="paused" value={duration(asleep)} unit={share(asleep)} />
        </div>
        <div class="card tile">
          <Figure name="Wakes" value={number(wakes.length)} />
        </div>
        <div class="card tile">
          <Figure
            name="Time to wake"
            value={median === undefined ? "–" : duration(median)}
            unit={median === undefined ? undefined : "median"}
          />
        </div>
      </div>
      <Card
        title="Awake and asleep"
        aside={
          <Segments
            label="Period"
            value={window}
            options={optionsOf(WINDOWS)}
            onChange={setWindow}
          />
        }
      >
        <LaneChart spans={spans} period={period} />
      </Card>
      <div class="card">
        <Table
          label="States"
          columns={COLUMNS}
          rows={rows}
          keyOf={({ event }) => event.id}
          pageSize={20}
          note={history.partial && "It has older events than these."}
        />
      </div>
    </>
  );
}
