import type { SandboxEvent } from "glac";
import { eventDetail, eventTitle } from "../logic/describe.ts";
import { instant, sentence } from "../logic/format.ts";
import type { History } from "../logic/history.ts";
import { phaseAfter } from "../logic/timeline.ts";
import { useCell } from "../state/cell.ts";
import { useSession } from "../state/session.ts";
import { Page } from "../ui/layout.tsx";
import { Empty, Loading } from "../ui/states.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { SandboxLink } from "./sandbox-link.tsx";

const WHAT: Column<SandboxEvent> = {
  name: "Event",
  width: 122,
  cell: (event) => (
    <div class="row">
      <span class="dot" data-tone={phaseAfter(event) ?? "none"} />
      <span class="clip">{eventTitle(event)}</span>
    </div>
  ),
};
const WHOSE: Column<SandboxEvent> = {
  name: "Sandbox",
  cell: ({ sandbox }) => <SandboxLink id={sandbox} />,
};
const DETAIL: Column<SandboxEvent> = {
  name: "Detail",
  width: "45%",
  needs: "medium",
  cell: (event) => <span class="soft wrap">{sentence(eventDetail(event))}</span>,
};
const WHEN: Column<SandboxEvent> = {
  name: "When",
  width: 138,
  end: true,
  cell: ({ at }) => <time dateTime={at}>{instant(Date.parse(at))}</time>,
};

/** Newest first. */
export function EventList({ history, named }: { history: History; named?: boolean }) {
  if (history.events.length === 0) {
    return (
      <Empty icon="pulse" title="No events in the last 30 days">
        Each start, sleep, wake and deletion appears here as it happens.
      </Empty>
    );
  }
  const note = history.partial && (
    <span>
      These are the latest. <code>glac events</code> prints all 30 days.
    </span>
  );
  const columns = named
    ? [WHAT, WHOSE, DETAIL, WHEN]
    : [WHAT, { ...DETAIL, width: undefined }, WHEN];
  return (
    <div class="card">
      <Table
        label="Events"
        columns={columns}
        rows={history.events.toReversed()}
        keyOf={({ id }) => id}
        note={note}
      />
    </div>
  );
}

export function EventsPage() {
  const history = useCell(useSession().feed.history);
  return (
    <Page title="Events" lead="What happens to this project's sandboxes, as it happens.">
      {history ? <EventList history={history} named /> : <Loading />}
    </Page>
  );
}
