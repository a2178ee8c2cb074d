import { useState } from "preact/hooks";
import { timeTicks } from "../logic/axes.ts";
import {
  DAY,
  duration,
  instant,
  localDay,
  MINUTE,
  minuteOfDay,
  secondOfDay,
} from "../logic/format.ts";
import { type Phase, PHASE_NAMES, PHASES } from "../logic/phase.ts";
import { clip, lane, type Period, type Span, timeIn } from "../logic/timeline.ts";

/** About as many as the chart is wide in pixels: nothing finer could be seen. */
const MOST_MARKS = 800;
const ALWAYS: readonly Phase[] = ["running", "paused", "saved"];

/** A lane for each phase, with deeper sleep lower down. */
export function LaneChart({ spans, period }: { spans: readonly Span[]; period: Period }) {
  const [pointer, setPointer] = useState<number>();
  const length = period.to - period.from;
  const share = (ms: number) => `${(100 * ms) / length}%`;
  const visible = clip(spans, period);
  const phases = PHASES.filter(
    (phase) => ALWAYS.includes(phase) || visible.some((span) => span.phase === phase),
  );

  const { step, ticks } = timeTicks(period, 8, -new Date(period.to).getTimezoneOffset() * MINUTE);
  const tickName = (at: number) => {
    if (step < MINUTE) return secondOfDay(at);
    return step >= DAY || minuteOfDay(at) === "00:00" ? localDay(at) : minuteOfDay(at);
  };

  const at = period.from + (pointer ?? NaN) * length;
  const pointed = spans.find((span) => span.from <= at && at < span.to);
  const across = `${100 * (pointer ?? 0)}%`;

  return (
    <div
      class="timeline"
      role="img"
      aria-label={phases
        .map((phase) => `${PHASE_NAMES[phase]} for ${duration(timeIn(visible, [phase]))}`)
        .join(", ")}
      onPointerLeave={() => setPointer(undefined)}
      onPointerMove={({ clientX, currentTarget }) => {
        const { left, width } = currentTarget.getBoundingClientRect();
        setPointer(clientX < left ? undefined : (clientX - left) / width);
      }}
    >
      {ticks.map((tick) => (
        <div key={tick} class="rule" style={{ left: share(tick - period.from) }}>
          <span class="axis-label">{tickName(tick)}</span>
        </div>
      ))}
      {phases.map((phase) => (
        <div key={phase} class="lane" data-tone={phase}>
          <span class="lane-name">
            <span class="dot" />
            {PHASE_NAMES[phase]}
          </span>
          {lane(visible, phase, length / MOST_MARKS).map(({ from, to }, index) => (
            <span
              key={index}
              class="mark"
              style={{ left: share(from - period.from), width: share(to - from) }}
            />
          ))}
        </div>
      ))}
      {pointed && (
        <>
          <div class="cursor" style={{ left: across }} />
          <div class="tip" style={{ left: across, translate: `-${across}` }}>
            <strong>
              {PHASE_NAMES[pointed.phase]} for {duration(pointed.to - pointed.from)}
            </strong>
            <span class="faint">From {instant(pointed.from)}</span>
          </div>
        </>
      )}
    </div>
  );
}
