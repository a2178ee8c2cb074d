import type { Snapshot } from "glac";
import { newestFirst } from "../logic/filter.ts";
import { bytes, SECOND } from "../logic/format.ts";
import { useLoad } from "../state/load.ts";
import { useSession } from "../state/session.ts";
import { Button } from "../ui/button.tsx";
import { ask } from "../ui/dialog.tsx";
import { Page } from "../ui/layout.tsx";
import { Ago } from "../ui/marks.tsx";
import { Await, Empty } from "../ui/states.tsx";
import { type Column, Machine, Subject, Table } from "../ui/table.tsx";
import { createFrom } from "./create.tsx";
import { SandboxLink } from "./sandbox-link.tsx";

export function SnapshotsPage() {
  const { glac } = useSession();
  const snapshots = useLoad(
    async (signal) => newestFirst(await glac.snapshots.list({ signal }).all()),
    [],
    5 * SECOND,
  );

  const remove = ({ id, name }: Snapshot) =>
    ask({
      title: `Delete ${name ?? id}?`,
      body: "This cannot be undone. Sandboxes that were made from it are not affected.",
      action: {
        name: "Delete snapshot",
        danger: true,
        run: () => glac.snapshots.delete(id).then(snapshots.reload),
      },
    });

  const columns: Column<Snapshot>[] = [
    { name: "Name", cell: ({ name, id }) => <Subject name={name} id={id} /> },
    { name: "Taken of", needs: "medium", cell: ({ sandbox }) => <SandboxLink id={sandbox} /> },
    { name: "Image", needs: "wide", cell: (snapshot) => <Machine of={snapshot} /> },
    {
      name: "Memory",
      needs: "wide",
      width: 100,
      end: true,
      cell: (snapshot) => bytes(snapshot.saved_memory_bytes),
    },
    {
      name: "Taken",
      needs: "medium",
      width: 100,
      end: true,
      cell: ({ created_at }) => <Ago at={created_at} />,
    },
    {
      name: "Actions",
      unnamed: true,
      width: 170,
      end: true,
      cell: (snapshot) => (
        <div class="row">
          <a class="button small" href={createFrom("snapshot", snapshot.id)}>
            Create from
          </a>
          <Button
            small
            kind="quiet"
            icon="trash"
            label={`Delete ${snapshot.name ?? snapshot.id}`}
            onClick={() => remove(snapshot)}
          />
        </div>
      ),
    },
  ];

  return (
    <Page title="Snapshots" lead="A sandbox's memory, processes and disk at one instant.">
      <Await loaded={snapshots}>
        {(rows) =>
          rows.length > 0 ? (
            <div class="card">
              <Table label="Snapshots" columns={columns} rows={rows} keyOf={({ id }) => id} />
            </div>
          ) : (
            <Empty icon="camera" title="No snapshots yet">
              Take one on a sandbox's page, and start as many copies of that instant as you like.
            </Empty>
          )
        }
      </Await>
    </Page>
  );
}
