import type { App } from "glac";
import { describeInstances } from "../logic/cubes.ts";
import { newestFirst } from "../logic/filter.ts";
import { SECOND } from "../logic/format.ts";
import { useLoad } from "../state/load.ts";
import { href } from "../state/router.ts";
import { useSession } from "../state/session.ts";
import { Icon } from "../ui/icon.tsx";
import { Page } from "../ui/layout.tsx";
import { Await, Empty } from "../ui/states.tsx";
import { type Column, Subject, Table } from "../ui/table.tsx";
import { Address, CubeBadge } from "./cube/status.tsx";

const COLUMNS: Column<App>[] = [
  {
    name: "Name",
    cell: ({ name, id }) => <Subject name={name} id={id} href={href(`cubes/${id}`)} />,
  },
  { name: "State", width: 164, cell: (info) => <CubeBadge info={info} /> },
  { name: "Address", needs: "wide", width: "30%", cell: (info) => <Address info={info} /> },
  { name: "Version", needs: "medium", width: 120, cell: (info) => <Version info={info} /> },
  {
    name: "Instances",
    needs: "medium",
    width: 160,
    cell: ({ instances }) => <span class="soft wrap">{describeInstances(instances)}</span>,
  },
];

function Version({ info: { version, latest, failure } }: { info: App }) {
  return (
    <div class="row">
      {version === null ? <span class="faint">None</span> : `v${version}`}
      {failure && version !== null && <span class="fault">v{latest} failed</span>}
    </div>
  );
}

export function CubesPage() {
  const { glac } = useSession();
  const cubes = useLoad(
    async (signal) =>
      newestFirst((await glac.cubes.list({ signal }).all()).map(({ info }) => info)),
    [],
    2 * SECOND,
  );
  const create = (
    <a class="button primary" href={href("cubes/_new")}>
      <Icon name="plus" />
      New cube
    </a>
  );
  return (
    <Page
      title="Cubes"
      lead="Services whose instances start when requests come, and sleep when they stop."
      actions={cubes.value?.length === 0 ? undefined : create}
    >
      <Await loaded={cubes}>
        {(rows) =>
          rows.length > 0 ? (
            <div class="card">
              <Table label="Cubes" columns={COLUMNS} rows={rows} keyOf={({ id }) => id} />
            </div>
          ) : (
            <Empty icon="globe" title="No cubes yet" action={create}>
              Deploy an image here, with <code>glac cubes deploy</code> or with{" "}
              <code>glac compose up</code>.
            </Empty>
          )
        }
      </Await>
    </Page>
  );
}
