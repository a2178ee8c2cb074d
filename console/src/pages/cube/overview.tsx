import type { App, AppMetrics } from "glac";
import { BarChart } from "../../charts/bars.tsx";
import {
  DEFAULT_MAX,
  DEFAULT_MEMORY_BYTES,
  describeInstances,
  describeKeys,
  lastHour,
} from "../../logic/cubes.ts";
import { describeEgress } from "../../logic/describe.ts";
import {
  commandLine,
  count,
  duration,
  instant,
  latency,
  minuteOfDay,
  number,
  SECOND,
  size,
} from "../../logic/format.ts";
import { regionName } from "../../logic/hosts.ts";
import { plain } from "../../logic/transcript.ts";
import { useLoad } from "../../state/load.ts";
import { href } from "../../state/router.ts";
import { Copyable } from "../../ui/copy.tsx";
import { Card, Facts, Figure } from "../../ui/layout.tsx";
import { Ago, chips } from "../../ui/marks.tsx";
import { Await, Notice } from "../../ui/states.tsx";
import type { TabProps } from "./tab.ts";

export function OverviewTab({ cube }: TabProps) {
  const { info } = cube;
  const metrics = useLoad((signal) => cube.metrics({ signal }), [cube.id], 2 * SECOND);
  const fallback = info.version === null ? "" : `, and version ${info.version} is serving`;
  return (
    <>
      {info.failure && (
        <Notice kind="error">
          Version {info.latest} failed{fallback}: {plain(info.failure)}
        </Notice>
      )}
      <Await loaded={metrics}>{(metrics) => <Metrics metrics={metrics} />}</Await>
      <div class="columns">
        <Card title="Service">
          <Facts facts={serviceFacts(info)} />
        </Card>
        <Card title="Scaling">
          <Facts facts={scalingFacts(info)} />
        </Card>
      </div>
    </>
  );
}

function Metrics({ metrics }: { metrics: AppMetrics }) {
  const { requests, errors, wakes, in_flight, queued, latency_ms: times } = metrics;
  const bars = lastHour(metrics.minutes, Date.now()).map(({ at, requests, errors }) => ({
    name: minuteOfDay(at),
    value: requests,
    failed: errors,
  }));
  const figures = [
    { name: "Requests", value: number(requests), unit: `with ${count(errors, "error")}` },
    {
      name: "Median latency",
      value: times ? latency(times.p50) : "–",
      unit: times ? `p95 ${latency(times.p95)} · p99 ${latency(times.p99)}` : undefined,
    },
    { name: "Waited for a wake", value: number(wakes) },
    { name: "In flight", value: number(in_flight), unit: `and ${number(queued)} queued` },
  ];
  const since = <span class="hint">Counted since {instant(Date.parse(metrics.since))}</span>;
  return (
    <>
      <div class="tiles">
        {figures.map((figure) => (
          <div key={figure.name} class="card tile">
            <Figure {...figure} />
          </div>
        ))}
      </div>
      <Card title="Requests in the last hour" aside={since}>
        <div class="chart-room">
          <BarChart
            label="Requests by the minute"
            bars={bars}
            format={number}
            unit="in this minute"
            ifEmpty="No requests in the last hour"
            counts
          />
        </div>
      </Card>
    </>
  );
}

function serviceFacts(info: App) {
  const code = (line: string | string[] | null | undefined) =>
    line && <code>{commandLine(line)}</code>;
  return {
    Id: <Copyable text={info.id} what="id" />,
    Version: info.version,
    Image: info.image,
    Command: code(info.command) ?? "The image's own",
    Arguments: code(info.args),
    User: info.user,
    Folder: code(info.workdir),
    Port: info.port,
    "Ready check": code(info.ready?.command ?? info.ready?.path),
    "In the project": code(`${info.name}.internal`),
    Egress: describeEgress(info.egress ?? undefined),
    Variables: chips(Object.entries(info.env)),
    Secrets: chips(Object.entries(info.secret_env)),
    Deployment: info.deployment,
    Created: <Ago at={info.created_at} />,
  };
}

function scalingFacts(info: App) {
  const { keys, drive, checkpoint, limits } = info;
  const { min = 0, max, concurrency = 0, queue = 0, sleep_after_seconds = 0 } = info.scale;
  const { vcpus, memory_bytes } = limits;
  const idleMs = keys ? keys.delete_after_idle_ms : drive ? null : info.delete_after_ms;
  return {
    Instances: describeInstances(info.instances),
    Size: size({ vcpus: vcpus ?? 1, memory_bytes: memory_bytes ?? DEFAULT_MEMORY_BYTES }),
    Regions: info.regions.map(regionName).join(", "),
    Key: describeKeys(info),
    Drive: drive && (
      <>
        <a class="link" href={href("storage")}>
          {drive.name}
        </a>{" "}
        at <code>{drive.path}</code>
      </>
    ),
    "Always awake": !keys && (min > 0 ? number(min) : "None"),
    "At most": !keys && number(drive ? 1 : (max ?? Math.max(min, DEFAULT_MAX))),
    Requests: !keys && `${number(concurrency)} at once for each, and ${number(queue)} in the queue`,
    "Each sleeps": `After ${duration(sleep_after_seconds * SECOND)} idle`,
    "Each is deleted": idleMs != null && `After ${duration(idleMs)} unused`,
    Checkpoints: checkpoint && "On",
  };
}
