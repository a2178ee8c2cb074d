import type { SandboxInfo } from "glac";
import { useMemo } from "preact/hooks";
import { cubeOf } from "../../logic/cubes.ts";
import { newestFirst } from "../../logic/filter.ts";
import { useCell } from "../../state/cell.ts";
import { href } from "../../state/router.ts";
import { useSession } from "../../state/session.ts";
import { Ago } from "../../ui/marks.tsx";
import { Empty, Loading } from "../../ui/states.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import { StateBadge, Why } from "../status.tsx";
import type { TabProps } from "./tab.ts";

const INSTANCE: Column<SandboxInfo> = {
  name: "Instance",
  cell: ({ id }) => (
    <a class="row-link mono" href={href(`sandboxes/${id}`)}>
      {id}
    </a>
  ),
};
const KEY: Column<SandboxInfo> = {
  name: "Key",
  cell: (info) => <code title={cubeOf(info)?.key}>{cubeOf(info)?.key}</code>,
};
const OTHERS: Column<SandboxInfo>[] = [
  { name: "Version", needs: "medium", width: 80, cell: (info) => `v${cubeOf(info)?.version}` },
  { name: "State", width: 164, cell: (info) => <StateBadge info={info} /> },
  {
    name: "Why",
    needs: "wide",
    cell: (info) => (
      <span class="soft wrap">
        <Why info={info} />
      </span>
    ),
  },
  {
    name: "Created",
    needs: "wide",
    width: 90,
    end: true,
    cell: (info) => <Ago at={info.created_at} />,
  },
];

export function InstancesTab({ cube: { name } }: TabProps) {
  const all = useCell(useSession().fleet.sandboxes);
  const rows = useMemo(
    () => all && newestFirst([...all.values()].filter((info) => cubeOf(info)?.name === name)),
    [all, name],
  );
  if (!rows) return <Loading />;
  if (rows.length === 0) {
    return (
      <Empty icon="moon" title="No instances">
        The next request starts one.
      </Empty>
    );
  }
  const isKeyed = rows.some((info) => cubeOf(info)?.key !== undefined);
  const columns = isKeyed ? [INSTANCE, KEY, ...OTHERS] : [INSTANCE, ...OTHERS];
  return (
    <div class="card">
      <Table label="Instances" columns={columns} rows={rows} keyOf={({ id }) => id} />
    </div>
  );
}
