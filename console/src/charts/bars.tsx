import { useState } from "preact/hooks";
import { valueTicks } from "../logic/axes.ts";

interface Bar {
  name: string;
  value: number;
  /** A part of `value`, which is drawn in red. */
  failed?: number;
}

interface Props {
  label: string;
  bars: readonly Bar[];
  /** A value on the axis, and with `unit` after it, that of a bar. */
  format: (value: number) => string;
  unit: string;
  /** What it says if every bar is zero. */
  ifEmpty: string;
  /** Whether values are whole numbers, so that the axis has no others. */
  counts?: boolean;
}

const MOST_LABELS = 8;

/** A bar's value is shown under the pointer, or by the arrow keys. */
export function BarChart({ label, bars, format, unit, ifEmpty, counts }: Props) {
  const [chosen, choose] = useState<number>();
  const max = Math.max(...bars.map((bar) => bar.value));
  const ticks = max > 0 ? valueTicks(max).filter((tick) => !counts || Number.isInteger(tick)) : [0];
  const height = (value: number) => `${(100 * value) / (ticks.at(-1) || 1)}%`;
  const labelEvery = Math.ceil(bars.length / MOST_LABELS);
  const read = ({ value, failed }: Bar) =>
    `${format(value)} ${unit}`.trim() + (failed ? `, ${format(failed)} failed` : "");

  const step = (event: KeyboardEvent) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) choose(Math.min(bars.length - 1, Math.max(0, (chosen ?? 0) + by)));
  };
  const tip = chosen === undefined ? undefined : bars[chosen];
  const across = (100 * ((chosen ?? 0) + 0.5)) / bars.length;

  return (
    <figure
      class="bar-chart"
      aria-label={label}
      tabIndex={0}
      onKeyDown={step}
      onFocus={() =>
        choose(
          chosen ??
            Math.max(
              0,
              bars.findLastIndex((bar) => bar.value > 0),
            ),
        )
      }
      onBlur={() => choose(undefined)}
      onMouseLeave={() => choose(undefined)}
    >
      {ticks.map((tick) => (
        <div key={tick} class="rule" style={{ bottom: height(tick) }} aria-hidden="true">
          <span class="axis-label">{format(tick)}</span>
        </div>
      ))}
      <ol class="bars">
        {bars.map(({ name, value, failed = 0 }, index) => (
          <li
            key={name}
            class={index === chosen ? "chosen" : undefined}
            aria-label={`${name}: ${read({ name, value, failed })}`}
            onPointerEnter={() => choose(index)}
          >
            {value > 0 && <span class="bar" style={{ height: height(value) }} />}
            {failed > 0 && <span class="bar failed" style={{ height: height(failed) }} />}
            {index % labelEvery === 0 && (
              <span
                class={index % (2 * labelEvery) ? "axis-label minor" : "axis-label"}
                aria-hidden="true"
              >
                {name}
              </span>
            )}
          </li>
        ))}
      </ol>
      {max === 0 && <p>{ifEmpty}</p>}
      {tip && (
        <div class="tip" style={{ left: `${across}%`, translate: `-${across}%` }}>
          <span class="faint">{tip.name}</span>
          <strong>{read(tip)}</strong>
        </div>
      )}
    </figure>
  );
}
