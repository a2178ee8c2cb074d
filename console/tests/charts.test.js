import assert from "node:assert/strict";
import { test } from "node:test";
import { timeTicks, valueTicks } from "../src/logic/axes.ts";
import { ago, bytes, DAY, duration, HOUR, MINUTE, usd } from "../src/logic/format.ts";
import { daily, METERS, periodOf, total } from "../src/logic/usage.ts";
import { forSeeds } from "./support/random.js";

test("an axis rises in a few round steps to just above the largest value, at any scale", async () => {
  assert.deepEqual(valueTicks(0), [0, 1]);
  assert.deepEqual(valueTicks(0.3), [0, 0.1, 0.2, 0.3]);
  assert.deepEqual(valueTicks(41), [0, 20, 40, 60]);
  await forSeeds(500, ({ fraction, below, pick }) => {
    const max = pick([1, 2, 4, 8, 1 + 9 * fraction()]) * 10 ** (below(24) - 12);
    const ticks = valueTicks(max);
    assert.ok(ticks.length >= 2 && ticks.length <= 5, `${ticks}`);
    assert.ok(ticks.at(-2) < max && max <= ticks.at(-1), `${ticks} for ${max}`);
    assert.match(ticks[1].toExponential(), /^[125]e/);
  });
});

test("a time axis has a few ticks inside its period, at round times of the local clock", () =>
  forSeeds(300, ({ fraction, below, pick }) => {
    const from = 1.8e12 + below(DAY);
    const to = from + Math.round(10_000 * 10 ** (6 * fraction()));
    const offset = pick([0, -8 * HOUR, 5 * HOUR + 45 * MINUTE]);
    const { step, ticks } = timeTicks({ from, to }, 8, offset);
    assert.ok(ticks.length >= 2 && ticks.length <= 8, `${ticks.length} ticks`);
    assert.ok(ticks.every((at) => from <= at && at < to && (at + offset) % step === 0));
  }));

test("ranges are whole days and months in UTC, across a new year and a leap day", () => {
  const days = (range, now) =>
    Object.values(periodOf(range, Date.parse(now))).map((at) =>
      new Date(at).toISOString().replace("T00:00:00.000Z", ""),
    );
  assert.deepEqual(days("week", "2028-01-03T23:59:59Z"), ["2027-12-28", "2028-01-04"]);
  assert.deepEqual(days("previous", "2028-01-31T00:00:00Z"), ["2027-12-01", "2028-01-01"]);
  assert.deepEqual(days("month", "2028-02-29T12:00:00Z"), ["2028-02-01", "2028-03-01"]);
});

test("a chart has every day of its period, and its bars add up to the report", () => {
  const report = [
    { group: "2028-02-29", cpu_ms: 3 * HOUR },
    { group: "2028-02-02", cpu_ms: HOUR / 2 },
  ];
  const days = daily(report, periodOf("month", Date.parse("2028-02-10")), METERS.cpu);
  assert.deepEqual(
    days.map((day) => day.value),
    [0, 0.5, ...Array(26).fill(0), 3],
  );
  assert.equal(total(report, METERS.cpu), 3.5);
});

test("a cost that is not nothing never reads as nothing", () => {
  assert.deepEqual([0, 1e-9, 0.0000166, 0.004, 0.05, 0.0999, 1234.5].map(usd), [
    "$0.00",
    "<$0.000001",
    "$0.000017",
    "$0.004",
    "$0.05",
    "$0.10",
    "$1,234.50",
  ]);
});

test("sizes and times are given in their largest units", () => {
  assert.deepEqual([0, 1023, 1536, 2 ** 29, 2 ** 33].map(bytes), [
    "0 B",
    "1,023 B",
    "1.5 KiB",
    "512 MiB",
    "8 GiB",
  ]);
  assert.deepEqual([999.9, 59_999, HOUR + 59_000, 26 * HOUR].map(duration), [
    "999ms",
    "59s",
    "1h",
    "1d 2h",
  ]);
  assert.deepEqual(
    [-90_000, 2000, 2 * DAY].map((at) => ago(at, 0)),
    ["1m ago", "just now", "in 2d"],
  );
});
