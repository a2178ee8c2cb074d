import assert from "node:assert/strict";
import { test } from "node:test";
import { eventDetail, eventTitle } from "../src/logic/describe.ts";
import { extended, newest } from "../src/logic/history.ts";
import { PHASES } from "../src/logic/phase.ts";
import { clip, lane, spansOf, timeIn } from "../src/logic/timeline.ts";
import { forSeeds } from "./support/random.js";

const event = (at, kind, data = {}) => ({
  type: `sandbox.${kind}`,
  at: new Date(at).toISOString(),
  data,
});
const outline = (spans) => spans.map(({ phase, from, to }) => `${phase} ${from}-${to}`);

function randomLife({ below, pick }) {
  const kinds = ["started", "slept", "saved", "woke", "stopped", "memory_lost", "failed", "novel"];
  let at = 1000;
  const events = [event(at, "created")];
  for (let left = below(100); left > 0; left--) {
    // Now and then the clock steps back.
    at += below(100) - 5;
    events.push(
      event(at, pick(kinds), {
        tier: pick(["paused", "saved", "disk"]),
        cause: pick(["restart", "guest"]),
      }),
    );
  }
  return spansOf(events, at + below(100) - 20);
}

test("a restoration says what came back, and leaves the phase to the events around it", () => {
  const whole = event(5, "restored", { with_processes: true, state_at: "2026-03-15T12:00:00Z" });
  const bare = event(7, "restored", { with_processes: false });
  assert.equal(eventTitle(whole), "Restored");
  assert.match(eventDetail(whole), /^with its processes, as it was on Mar 1[56]\D+\d\d:\d\d:00$/);
  assert.equal(eventDetail(bare), "from its disk, without its processes");
  assert.deepEqual(outline(spansOf([event(0, "started"), whole, bare], 9)), ["running 0-9"]);
});

test("events become the phases of a sandbox's life, and its deletion ends them", () => {
  const life = [
    event(0, "created"),
    event(1, "started"),
    event(10, "slept", { tier: "paused" }),
    event(20, "saved"),
    event(25, "of_a_newer_server"),
    event(30, "woke", { tier: "saved" }),
    event(40, "stopped", { cause: "restart" }),
    event(45, "failed"),
    event(50, "started"),
    event(60, "stopped", { cause: "guest" }),
  ];
  assert.deepEqual(outline(spansOf(life, 99)), [
    "starting 0-1",
    "running 1-10",
    "paused 10-20",
    "saved 20-30",
    "running 30-40",
    "starting 40-45",
    "failed 45-50",
    "running 50-60",
    "disk 60-99",
  ]);
  assert.equal(outline(spansOf([...life, event(70, "deleted")], 99)).at(-1), "disk 60-70");
  assert.deepEqual(spansOf([], 99), []);
});

test("spans meet end to end, never run backwards, and differ from their neighbours", () =>
  forSeeds(100, (random) => {
    const spans = randomLife(random);
    for (const [index, span] of spans.entries()) {
      assert.ok(span.from <= span.to);
      assert.equal(spans[index + 1]?.from ?? span.to, span.to);
      assert.notEqual(spans[index + 1]?.phase, span.phase);
    }
  }));

test("the phases' times add up to the part of a period in which the sandbox existed", () =>
  forSeeds(100, (random) => {
    const spans = randomLife(random);
    const from = random.below(4000);
    const to = from + random.below(4000);
    const existed = Math.min(to, spans.at(-1).to) - Math.max(from, spans[0].from);
    assert.equal(timeIn(clip(spans, { from, to }), PHASES), Math.max(0, existed));
  }));

test("a lane covers each span of its phase, with marks no closer than its resolution", () =>
  forSeeds(100, (random) => {
    const spans = randomLife(random);
    const [phase, resolution] = [random.pick(PHASES), 1 + random.below(300)];
    const own = spans.filter((span) => span.phase === phase);
    const marks = lane(spans, phase, resolution);
    assert.ok(
      own.every(({ from, to }) => marks.some((mark) => mark.from <= from && to <= mark.to)),
    );
    assert.ok(marks.every((mark) => own.some(({ to }) => to === mark.to)));
    assert.ok(marks.slice(1).every((mark, before) => mark.from - marks[before].to >= resolution));
  }));

test("the newest events are found in a few reads, however many there are and however spaced", () =>
  forSeeds(200, async ({ below, pick }) => {
    const [limit, spread] = [pick([2, 10, 100]), pick([1, 3, 100_000])];
    let position = pick([0, 123_456_789]);
    const all = Array.from(
      { length: pick([0, 1, limit - 1, limit, limit + 1, below(800)]) },
      () => {
        position += 1 + below(spread);
        return { id: `evt-${String(position).padStart(20, "0")}` };
      },
    );
    let reads = 0;
    const { events, partial } = await newest(async (after = "", most) => {
      reads += 1;
      return all.filter(({ id }) => id > after).slice(0, most);
    }, limit);
    assert.deepEqual(events, all.slice(all.length - events.length));
    assert.ok(partial ? events.length >= limit / 2 : events.length === all.length);
    assert.ok(reads <= 2 * Math.log2(position + limit) + 2, `${reads} reads`);
  }));

test("a history takes each event once, and says when it has dropped old ones", () => {
  const [a, b, c] = ["a", "b", "c"].map((id) => ({ id }));
  const history = { events: [a, b], partial: false };
  assert.deepEqual(extended(history, [b, c], 3), { events: [a, b, c], partial: false });
  assert.deepEqual(extended(history, [c], 2), { events: [b, c], partial: true });
});

test("events are told in words, and unknown types and causes by their names", () => {
  const told = (event) => `${eventTitle(event)}: ${eventDetail(event)}`;
  assert.equal(
    told(event(0, "woke", { tier: "paused", cause: "input", duration_ms: 0 })),
    "Woke: for input, from the paused tier, in 0ms",
  );
  assert.equal(
    told(event(0, "moved", { from: "a", to: "b", reason: "host_lost", with_processes: true })),
    "Moved: from a to b, because its host was lost, with its processes",
  );
  assert.equal(
    told(event(0, "moved_house", { cause: "host_drained" })),
    "Moved house: cause: host drained",
  );
});
