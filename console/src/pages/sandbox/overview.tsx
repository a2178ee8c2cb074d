import type { Sample, SandboxInfo } from "glac";
import { Sparkline } from "../../charts/sparkline.tsx";
import { cubeOf } from "../../logic/cubes.ts";
import { describeEgress } from "../../logic/describe.ts";
import { labelsOf } from "../../logic/filter.ts";
import {
  bytes,
  commandLine,
  duration,
  number,
  SECOND,
  sentence,
  size,
} from "../../logic/format.ts";
import { regionName } from "../../logic/hosts.ts";
import { useLoad } from "../../state/load.ts";
import { href } from "../../state/router.ts";
import { Copyable } from "../../ui/copy.tsx";
import { Card, Facts, Figure } from "../../ui/layout.tsx";
import { Ago, chips } from "../../ui/marks.tsx";
import { Await, Notice } from "../../ui/states.tsx";
import { SandboxLink } from "../sandbox-link.tsx";
import { CheckpointsCard } from "./checkpoints.tsx";
import { MountsCard } from "./mounts.tsx";
import type { TabProps } from "./tab.ts";
import { RecentLanes } from "./timeline.tsx";

export function OverviewTab({ sandbox, info, history }: TabProps) {
  const timeline = (
    <a class="link hint" href={href(`sandboxes/${info.id}/timeline`)}>
      Whole timeline
    </a>
  );
  return (
    <>
      {info.failure && <Notice kind="error">{sentence(info.failure)}</Notice>}
      {info.memory_lost && (
        <Notice kind="warning">
          It last booted from its disk, as its saved memory was lost: {info.memory_lost}
        </Notice>
      )}
      {info.status !== "failed" && <Samples sandbox={sandbox} info={info} />}
      <Card title="Awake and asleep" aside={timeline}>
        <Await loaded={history}>{({ events }) => <RecentLanes events={events} />}</Await>
      </Card>
      <div class="columns">
        <Card title="Machine">
          <Facts facts={machineFacts(info)} />
        </Card>
        <Card title="Settings">
          <Facts facts={settingsFacts(info)} />
        </Card>
      </div>
      <div class="columns">
        <MountsCard info={info} />
        <CheckpointsCard sandbox={sandbox} info={info} />
      </div>
    </>
  );
}

/** They are taken on the host, so reading them wakes nothing. */
function Samples({ sandbox, info }: Omit<TabProps, "history">) {
  const load = async (signal: AbortSignal) =>
    info.status === "starting" ? [] : sandbox.metrics({ signal });
  const samples = useLoad(load, [info.status === "starting"], 5 * SECOND).value ?? [];
  const tile = (
    name: string,
    unit: string,
    read: (sample: Sample) => number,
    format: (value: number) => string,
  ) => {
    const points = samples.map((sample) => ({ at: Date.parse(sample.at), value: read(sample) }));
    const last = points.at(-1);
    return (
      <div class="card tile">
        <Figure name={name} value={last ? format(last.value) : "–"} unit={unit} />
        <Sparkline points={points} />
      </div>
    );
  };
  return (
    <div class="tiles">
      {tile(
        "CPU",
        "of a core",
        (sample) => sample.cpu_percent,
        (percent) => `${number(percent)}%`,
      )}
      {tile("Memory", "not shared", (sample) => sample.memory_bytes, bytes)}
      {tile(
        "Disk",
        `not shared, of ${bytes(info.limits.disk_bytes)}`,
        (sample) => sample.disk_bytes,
        bytes,
      )}
    </div>
  );
}

function machineFacts(info: SandboxInfo) {
  const code = (text: string | null | undefined) => text && <code>{text}</code>;
  const cube = cubeOf(info);
  return {
    Id: <Copyable text={info.id} what="id" />,
    Cube: cube && (
      <>
        <a class="link" href={href(`cubes/${cube.name}`)}>
          {cube.name}
        </a>
        , version {cube.version}
      </>
    ),
    Key: code(cube?.key),
    Image: info.image,
    Size: size(info.limits),
    Created: <Ago at={info.created_at} />,
    "Forked from": info.forked_from && <SandboxLink id={info.forked_from} />,
    Snapshot: code(info.snapshot),
    Template: code(info.template),
    Hostname: info.hostname !== info.id && code(info.hostname),
    "IPv6 address": info.ipv6_address && <Copyable text={info.ipv6_address} what="address" />,
    "Project address": code(info.project_address),
    Host: `${info.host}, ${regionName(info.region)}`,
  };
}

function settingsFacts(info: SandboxInfo) {
  const { sleep_after_seconds, delete_after_idle_ms, start_command } = info;
  const none = <span class="faint">None</span>;
  return {
    Sleeps:
      sleep_after_seconds == null
        ? "Never"
        : `After ${duration(sleep_after_seconds * SECOND)} idle`,
    "Is deleted": delete_after_idle_ms != null && `After ${duration(delete_after_idle_ms)} asleep`,
    Expires: info.expires_at && <Ago at={info.expires_at} />,
    Service: start_command ? (
      <code>{commandLine(start_command)}</code>
    ) : (
      info.start && "The image's own"
    ),
    Init: info.init,
    Egress: describeEgress(info.egress),
    Labels: chips(labelsOf(info)) || none,
    Variables: chips(Object.entries(info.env)) || none,
    Secrets: chips(Object.entries(info.secret_env)),
  };
}
