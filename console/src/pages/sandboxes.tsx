import type { SandboxInfo } from "glac";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { labelsOf, matcher, newestFirst } from "../logic/filter.ts";
import { number } from "../logic/format.ts";
import { useCell } from "../state/cell.ts";
import { href, navigate, useParameter } from "../state/router.ts";
import { useSession } from "../state/session.ts";
import { Button, Segments } from "../ui/button.tsx";
import { VERBATIM } from "../ui/form.tsx";
import { Icon } from "../ui/icon.tsx";
import { Page } from "../ui/layout.tsx";
import { Ago, Chip } from "../ui/marks.tsx";
import { Empty, Loading } from "../ui/states.tsx";
import { type Column, Machine, Subject, Table } from "../ui/table.tsx";
import { StateBadge, Why } from "./status.tsx";

const STATUSES = {
  "": "All",
  running: "Running",
  sleeping: "Asleep",
  starting: "Starting",
  failed: "Failed",
};
const MOST_LABELS = 2;

const COLUMNS: Column<SandboxInfo>[] = [
  {
    name: "Name",
    cell: ({ name, id }) => <Subject name={name} id={id} href={href(`sandboxes/${id}`)} />,
  },
  { name: "State", width: 150, cell: (info) => <StateBadge info={info} /> },
  {
    name: "Why",
    needs: "medium",
    cell: (info) => (
      <span class={info.status === "sleeping" ? "faint wrap" : "soft wrap"}>
        <Why info={info} />
      </span>
    ),
  },
  { name: "Image", needs: "wide", width: 150, cell: (info) => <Machine of={info} /> },
  { name: "Labels", needs: "wide", width: 140, cell: (info) => <Labels labels={labelsOf(info)} /> },
  {
    name: "Created",
    needs: "wide",
    width: 90,
    end: true,
    cell: (info) => <Ago at={info.created_at} />,
  },
];

function Labels({ labels }: { labels: [string, string][] }) {
  return (
    <div class="labels">
      {labels.slice(0, MOST_LABELS).map((pair) => (
        <Chip key={pair[0]} pair={pair} />
      ))}
      {labels.length > MOST_LABELS && <small class="faint">+{labels.length - MOST_LABELS}</small>}
    </div>
  );
}

export function SandboxesPage() {
  const sandboxes = useCell(useSession().fleet.sandboxes);
  const create = (
    <a class="button primary" href={href("sandboxes/_new")}>
      <Icon name="plus" />
      New sandbox
    </a>
  );
  return (
    <Page title="Sandboxes" actions={sandboxes?.size === 0 ? undefined : create}>
      {sandboxes === undefined ? (
        <Loading />
      ) : sandboxes.size > 0 ? (
        <List sandboxes={sandboxes} />
      ) : (
        <Empty icon="box" title="No sandboxes yet" action={create}>
          A sandbox is a microVM that sleeps when it is idle. Make one here, or with{" "}
          <code>glac sandboxes create</code>.
        </Empty>
      )}
    </Page>
  );
}

function List({ sandboxes }: { sandboxes: ReadonlyMap<string, SandboxInfo> }) {
  const [query, setQuery] = useParameter("filter");
  const [status, setStatus] = useParameter("status");
  const all = useMemo(() => newestFirst(sandboxes.values()), [sandboxes]);
  const matching = useMemo(() => all.filter(matcher(query)), [all, query]);
  const having = (status: string) =>
    status ? matching.filter((info) => info.status === status) : matching;
  const rows = having(status);

  const options = Object.entries(STATUSES).flatMap(([value, name]) => {
    const count = having(value).length;
    const isRare = value === "starting" || value === "failed";
    const content = [`${name} `, <small>{number(count)}</small>];
    return isRare && count === 0 && value !== status ? [] : [{ value, content }];
  });
  const clear = <Button onClick={() => navigate(href("sandboxes"))}>Clear the filter</Button>;

  return (
    <>
      <div class="row">
        <Search value={query} onInput={setQuery} />
        <Segments label="State" value={status} options={options} onChange={setStatus} />
      </div>
      <div class="card">
        {rows.length > 0 ? (
          <Table
            key={`${status} ${query}`}
            label="Sandboxes"
            columns={COLUMNS}
            rows={rows}
            keyOf={({ id }) => id}
          />
        ) : (
          <Empty icon="search" title="No sandbox matches" action={clear} />
        )}
      </div>
    </>
  );
}

function Search({ value, onInput }: { value: string; onInput: (value: string) => void }) {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const jump = (event: KeyboardEvent) => {
      if (event.key !== "/" || event.target === input.current) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", jump);
    return () => removeEventListener("keydown", jump);
  }, []);
  return (
    <div class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        aria-label="Filter sandboxes"
        aria-keyshortcuts="/"
        placeholder="Filter by name, id, image or label"
        value={value}
        onInput={(event) => onInput(event.currentTarget.value)}
        {...VERBATIM}
      />
      <kbd aria-hidden="true">/</kbd>
    </div>
  );
}
