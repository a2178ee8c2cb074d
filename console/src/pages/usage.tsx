import type { Usage } from "glac";
import { useMemo, useState } from "preact/hooks";
import { BarChart } from "../charts/bars.tsx";
import { labelsOf } from "../logic/filter.ts";
import { SECOND, utcDay } from "../logic/format.ts";
import type { Period } from "../logic/timeline.ts";
import { daily, type Meter, METERS, periodOf, type Range, RANGES, total } from "../logic/usage.ts";
import { required } from "../logic/values.ts";
import { useCell } from "../state/cell.ts";
import { type Loaded, useLoad } from "../state/load.ts";
import { useSession } from "../state/session.ts";
import { optionsOf, Segments } from "../ui/button.tsx";
import { ask } from "../ui/dialog.tsx";
import { TextField } from "../ui/form.tsx";
import { Card, Facts, Figure, Gauge, Page } from "../ui/layout.tsx";
import { Await, Empty } from "../ui/states.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { CapCard } from "./cap.tsx";
import { SandboxLink } from "./sandbox-link.tsx";

const GROUPINGS = { sandbox: "Sandbox", product: "Product", label: "Label" };

function useReport({ from, to }: Period, group_by: string): Loaded<Usage[]> {
  const { glac } = useSession();
  const load = (signal: AbortSignal) =>
    glac.usage({ from: new Date(from), to: new Date(to), group_by, signal });
  return useLoad(load, [from, to, group_by], 15 * SECOND);
}

export function UsagePage() {
  const [range, setRange] = useState<Range>("month");
  const [meter, setMeter] = useState<Meter>(METERS.cost);
  const period = periodOf(range, Date.now());
  const days = useReport(period, "day");
  const title = `${meter.name} by day`;

  return (
    <Page
      title="Usage"
      actions={
        <Segments label="Period" value={range} options={optionsOf(RANGES)} onChange={setRange} />
      }
    >
      <div class="tiles" role="group" aria-label="What to chart">
        {Object.values<Meter>(METERS).map((each) => (
          <button
            key={each.name}
            class="card tile"
            aria-pressed={each === meter}
            onClick={() => setMeter(each)}
          >
            <Figure
              name={each.name}
              value={days.value ? each.format(total(days.value, each)) : "–"}
              unit={each.unit}
            />
          </button>
        ))}
      </div>
      <Card title={title} aside={<span class="hint">Days are in UTC</span>}>
        <div class="chart-room">
          <Await loaded={days}>
            {(report) => {
              const bars = daily(report, period, meter).map(({ day, value }) => ({
                name: utcDay(day),
                value,
              }));
              return (
                <BarChart
                  label={title}
                  bars={bars}
                  format={meter.format}
                  unit={meter.unit}
                  ifEmpty="Nothing was used on these days"
                />
              );
            }}
          </Await>
        </div>
      </Card>
      <Breakdown period={period} meter={meter} />
      <div class="columns">
        <CapCard />
        <PricesCard />
      </div>
    </Page>
  );
}

function Breakdown({ period, meter }: { period: Period; meter: Meter }) {
  const { fleet } = useSession();
  const [grouping, setGrouping] = useState<keyof typeof GROUPINGS>("sandbox");
  const [key, setKey] = useState("");
  const report = useReport(period, grouping === "label" ? `label:${key}` : grouping);
  const rows = useMemo(
    () => report.value?.toSorted((a, b) => meter.read(b) - meter.read(a)) ?? [],
    [report.value, meter],
  );
  const sum = total(rows, meter);

  const choose = (next: typeof grouping) => {
    if (next !== "label") return setGrouping(next);
    const keys = new Set(
      [...(fleet.sandboxes.value?.values() ?? [])].flatMap(labelsOf).map(([key]) => key),
    );
    const run = (values: FormData) => {
      setKey(required(values, "key", "Enter a label's key"));
      setGrouping(next);
    };
    const hint = "Sandboxes that did not have it are left out.";
    const body = (
      <TextField
        name="key"
        label="The label's key"
        defaultValue={key}
        suggestions={[...keys].sort()}
        hint={hint}
      />
    );
    ask({ title: "Group by a label", body, action: { name: "Group", run } });
  };

  const columns: Column<Usage>[] = [
    {
      name: grouping === "label" ? `Label ${key}` : GROUPINGS[grouping],
      cell: ({ group }) => (grouping === "sandbox" ? <SandboxLink id={group} /> : group),
    },
    {
      name: "Share",
      unnamed: true,
      needs: "medium",
      width: "20%",
      cell: (usage) => <Gauge share={sum && meter.read(usage) / sum} />,
    },
    ...[METERS.cpu, METERS.memory, METERS.storage, METERS.cost].map((each: Meter) => ({
      name: each === METERS.cpu ? "CPU hours" : each.unit || each.name,
      needs: each === meter ? undefined : ("wide" as const),
      width: 116,
      end: true,
      cell: (usage: Usage) => (
        <span class={each === meter ? undefined : "soft"}>{each.format(each.read(usage))}</span>
      ),
    })),
  ];

  return (
    <Card
      title="Breakdown"
      aside={
        <Segments
          label="Group by"
          value={grouping}
          options={optionsOf(GROUPINGS)}
          onChange={choose}
        />
      }
    >
      <Await loaded={report}>
        {() =>
          rows.length > 0 ? (
            <Table
              label="Breakdown"
              columns={columns}
              rows={rows}
              keyOf={({ group }) => group}
              pageSize={10}
            />
          ) : (
            <Empty
              icon="chart"
              title={grouping === "label" ? "No usage has that label" : "No usage in this period"}
            />
          )
        }
      </Await>
    </Card>
  );
}

function PricesCard() {
  const session = useSession();
  const { plan } = useCell(session.project);
  const prices = useLoad((signal) => session.glac.prices({ signal }), []);
  const price = (value: number) =>
    `$${value.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 8 })}`;
  return (
    <Card title="Prices" aside={<span class="hint">Plan: {plan}</span>}>
      <Await loaded={prices}>
        {({ cpu_hour_usd, memory_gib_hour_usd, state_gb_month_usd }) => (
          <Facts
            facts={{
              CPU: `${price(cpu_hour_usd)} an hour of use`,
              Memory: `${price(memory_gib_hour_usd)} a GiB-hour, running or paused`,
              Storage: `${price(state_gb_month_usd)} a GB-month, saved or on disk`,
            }}
          />
        )}
      </Await>
    </Card>
  );
}
