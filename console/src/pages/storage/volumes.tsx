import type { Volume } from "glac";
import { newestFirst } from "../../logic/filter.ts";
import { SECOND } from "../../logic/format.ts";
import { useLoad } from "../../state/load.ts";
import { useSession } from "../../state/session.ts";
import { Button } from "../../ui/button.tsx";
import { ask } from "../../ui/dialog.tsx";
import { Card } from "../../ui/layout.tsx";
import { Ago } from "../../ui/marks.tsx";
import { Await, Empty } from "../../ui/states.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import { DISK_COLUMNS } from "./columns.tsx";

export function VolumesCard() {
  const { glac } = useSession();
  const volumes = useLoad(
    async (signal) => newestFirst(await glac.volumes.list({ signal }).all()),
    [],
    5 * SECOND,
  );

  const remove = ({ id, name }: Volume) =>
    ask({
      title: `Delete ${name}?`,
      body: "All of its data is erased. This cannot be undone.",
      action: {
        name: "Delete volume",
        danger: true,
        run: () => glac.volumes.delete(id).then(volumes.reload),
      },
    });

  const columns: Column<Volume>[] = [
    ...DISK_COLUMNS,
    {
      name: "Created",
      needs: "wide",
      width: 196,
      cell: ({ created_at }) => <Ago at={created_at} />,
    },
    {
      name: "Actions",
      unnamed: true,
      width: 116,
      end: true,
      cell: (volume) => (
        <div class="row">
          <Button
            small
            kind="quiet"
            icon="trash"
            label={`Delete ${volume.name}`}
            onClick={() => remove(volume)}
          />
        </div>
      ),
    },
  ];

  return (
    <Card title="Volumes">
      <Await loaded={volumes}>
        {(rows) =>
          rows.length > 0 ? (
            <Table label="Volumes" columns={columns} rows={rows} keyOf={({ id }) => id} />
          ) : (
            <Empty icon="disk" title="No volumes yet">
              A volume stays on one host, and is made on first use:{" "}
              <code>glac sandboxes create --volume NAME:PATH</code>.
            </Empty>
          )
        }
      </Await>
    </Card>
  );
}
