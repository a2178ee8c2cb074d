import type { Host, HostStatus } from "glac";
import { bytes, number, SECOND, sentence } from "../../logic/format.ts";
import { regionName } from "../../logic/hosts.ts";
import type { Phase } from "../../logic/phase.ts";
import { useLoad } from "../../state/load.ts";
import { useSession } from "../../state/session.ts";
import { Button } from "../../ui/button.tsx";
import { Gauge, Page } from "../../ui/layout.tsx";
import { Ago, Badge } from "../../ui/marks.tsx";
import { Await, Empty } from "../../ui/states.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import { hostDialogs } from "./dialogs.ts";

const NEARLY_FULL = 0.9;

const TONES: Partial<Record<HostStatus, Phase>> = {
  ready: "running",
  draining: "paused",
  unreachable: "starting",
  lost: "failed",
};

/** The statuses in which each is offered. A drain that left something behind can be run again. */
const ACTIONS = [
  ["drain", ["ready", "draining"]],
  ["readmit", ["draining", "lost"]],
  ["remove", ["lost", "stopped"]],
] as const;

function Use({ free, total }: { free: number; total: number }) {
  if (total === 0) return <span class="faint">Not reported</span>;
  const share = 1 - free / total;
  return (
    <div class="subject">
      <small class="clip">
        {bytes(total - free)} of {bytes(total)}
      </small>
      <Gauge share={share} tone={share >= NEARLY_FULL ? "failed" : undefined} />
    </div>
  );
}

const COLUMNS: readonly Column<Host>[] = [
  {
    name: "Name",
    cell: ({ name, region, vmm }) => (
      <div class="subject" title={vmm}>
        <span class="clip">{name}</span>
        <small class="clip">{regionName(region)}</small>
      </div>
    ),
  },
  {
    name: "Status",
    width: 122,
    cell: ({ status }) => <Badge tone={TONES[status] ?? "disk"}>{sentence(status)}</Badge>,
  },
  {
    name: "Sandboxes",
    needs: "medium",
    width: 104,
    cell: ({ sandboxes, running_instances }) => (
      <div class="subject">
        <span class="plain">{number(sandboxes)}</span>
        <small class="clip">{number(running_instances)} running</small>
      </div>
    ),
  },
  {
    name: "Memory",
    needs: "medium",
    width: 144,
    cell: (host) => <Use free={host.memory_available_bytes} total={host.memory_total_bytes} />,
  },
  {
    name: "Disk",
    needs: "wide",
    width: 144,
    cell: (host) => <Use free={host.disk_available_bytes} total={host.disk_total_bytes} />,
  },
  {
    name: "Last seen",
    needs: "wide",
    width: 92,
    cell: ({ last_seen_at: at }) => (at ? <Ago at={at} /> : <span class="faint">–</span>),
  },
];

export function HostsPage() {
  const { glac } = useSession();
  const hosts = useLoad((signal) => glac.hosts.list({ signal }).all(), [], 2 * SECOND);
  const dialogs = hostDialogs(glac, hosts.reload);

  const actions: Column<Host> = {
    name: "Actions",
    unnamed: true,
    width: "20%",
    end: true,
    cell: (host) => (
      <div class="row host-actions">
        {ACTIONS.filter(([, statuses]) => statuses.some((it) => it === host.status)).map(
          ([action]) => (
            <Button
              key={action}
              small
              label={`${sentence(action)} ${host.name}`}
              onClick={() => dialogs[action](host)}
            >
              {sentence(action)}
            </Button>
          ),
        )}
      </div>
    ),
  };

  return (
    <Page title="Hosts" lead="The machines that run every project's sandboxes.">
      <Await loaded={hosts}>
        {(rows) =>
          rows.length > 0 ? (
            <div class="card">
              <Table
                label="Hosts"
                columns={[...COLUMNS, actions]}
                rows={rows}
                keyOf={({ name }) => name}
              />
            </div>
          ) : (
            <Empty icon="server" title="No host has joined yet">
              Start one with <code>glac serve --role host --join URL</code>.
            </Empty>
          )
        }
      </Await>
    </Page>
  );
}
