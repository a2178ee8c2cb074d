import type { Drive } from "glac";
import { newestFirst } from "../../logic/filter.ts";
import { duration, SECOND, sentence } from "../../logic/format.ts";
import { regionName } from "../../logic/hosts.ts";
import { useLoad } from "../../state/load.ts";
import { useSession } from "../../state/session.ts";
import { Button } from "../../ui/button.tsx";
import { Card } from "../../ui/layout.tsx";
import { Badge } from "../../ui/marks.tsx";
import { Await, Empty, Notice } from "../../ui/states.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import { DISK_COLUMNS } from "./columns.tsx";
import { driveDialogs } from "./drive-dialogs.tsx";

function Behind({ drive: { behind_seconds, error } }: { drive: Drive }) {
  const lag = behind_seconds > 0 ? duration(behind_seconds * SECOND) : undefined;
  if (error) return <Badge tone="failed">{lag ?? "Error"}</Badge>;
  return <span class={lag ? undefined : "faint"}>{lag ?? "Up to date"}</span>;
}

export function DrivesCard() {
  const { glac } = useSession();
  const drives = useLoad(
    async (signal) => newestFirst(await glac.drives.list({ signal }).all()),
    [],
    2 * SECOND,
  );
  const { create, grow, fork, remove } = driveDialogs(glac, drives.reload);

  const columns: Column<Drive>[] = [
    ...DISK_COLUMNS,
    { name: "Region", needs: "wide", width: 120, cell: ({ region }) => regionName(region) },
    {
      name: "Durability",
      needs: "wide",
      width: 90,
      cell: ({ durability }) => sentence(durability),
    },
    { name: "Behind", needs: "medium", width: 106, cell: (drive) => <Behind drive={drive} /> },
    {
      name: "Actions",
      unnamed: true,
      width: 116,
      end: true,
      cell: (drive) => {
        const name = drive.name ?? drive.id;
        return (
          <div class="row">
            <Button
              small
              kind="quiet"
              icon="plus"
              label={`Grow ${name}`}
              onClick={() => grow(drive)}
            />
            <Button
              small
              kind="quiet"
              icon="fork"
              label={`Fork ${name}`}
              onClick={() => fork(drive)}
            />
            <Button
              small
              kind="quiet"
              icon="trash"
              label={`Delete ${name}`}
              onClick={() => remove(drive)}
            />
          </div>
        );
      },
    },
  ];

  return (
    <>
      {drives.value?.map(
        ({ id, name, error }) =>
          error && (
            <Notice key={id} kind="error">
              <strong>{name ?? id}</strong>: {error}
            </Notice>
          ),
      )}
      <Card
        title="Drives"
        aside={
          <Button small icon="plus" onClick={create}>
            New drive
          </Button>
        }
      >
        <Await loaded={drives}>
          {(rows) =>
            rows.length > 0 ? (
              <Table label="Drives" columns={columns} rows={rows} keyOf={({ id }) => id} />
            ) : (
              <Empty icon="disk" title="No drives yet">
                A drive is copied to the object store as it is written. Make one with New drive, and
                mount it with <code>glac sandboxes create --drive NAME:PATH</code>.
              </Empty>
            )
          }
        </Await>
      </Card>
    </>
  );
}
