/** Usage reports, arranged for charts. Days and months are in UTC, as the server's are. */

import type { Usage } from "glac";
import { DAY, HOUR, number, usd } from "./format.ts";
import type { Period } from "./timeline.ts";

export interface Meter {
  name: string;
  unit: string;
  read: (usage: Usage) => number;
  format: (value: number) => string;
}

export const METERS = {
  cost: { name: "Cost", unit: "", read: (usage) => usage.cost_usd, format: usd },
  cpu: { name: "CPU", unit: "hours", read: (usage) => usage.cpu_ms / HOUR, format: number },
  memory: {
    name: "Memory",
    unit: "GiB-hours",
    read: (usage) => usage.memory_mib_ms / 1024 / HOUR,
    format: number,
  },
  storage: {
    name: "Storage",
    unit: "GB-months",
    read: (usage) => usage.state_gb_months,
    format: (value) => (value > 0 && value < 0.000001 ? "<0.000001" : number(value)),
  },
} satisfies Record<string, Meter>;

export const RANGES = {
  week: "7 days",
  month: "This month",
  previous: "Last month",
  quarter: "90 days",
};
export type Range = keyof typeof RANGES;

/** The whole days that a range covers. */
export function periodOf(range: Range, now: number): Period {
  const today = new Date(now);
  const month = (shift: number) => Date.UTC(today.getUTCFullYear(), today.getUTCMonth() + shift);
  const tomorrow = (Math.floor(now / DAY) + 1) * DAY;
  switch (range) {
    case "week":
      return { from: tomorrow - 7 * DAY, to: tomorrow };
    case "month":
      return { from: month(0), to: month(1) };
    case "previous":
      return { from: month(-1), to: month(0) };
    case "quarter":
      return { from: tomorrow - 90 * DAY, to: tomorrow };
  }
}

/** A value for each day of the period: a report leaves out the days with no usage. */
export function daily(
  report: readonly Usage[],
  { from, to }: Period,
  meter: Meter,
): { day: number; value: number }[] {
  const values = new Map(report.map((usage) => [Date.parse(usage.group), meter.read(usage)]));
  return Array.from({ length: (to - from) / DAY }, (_, index) => {
    const day = from + index * DAY;
    return { day, value: values.get(day) ?? 0 };
  });
}

export function total(report: readonly Usage[], meter: Meter): number {
  return report.reduce((sum, usage) => sum + meter.read(usage), 0);
}
