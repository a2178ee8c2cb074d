import { valueTicks } from "../logic/axes.ts";

/** A small line, for a tile that gives the latest value in words. */
export function Sparkline({ points }: { points: readonly { at: number; value: number }[] }) {
  const from = points[0]?.at ?? 0;
  const length = (points.at(-1)?.at ?? 0) - from;
  const top = valueTicks(Math.max(...points.map((point) => point.value))).at(-1) ?? 1;
  const line = () =>
    points
      .map(({ at, value }) => `${(100 * (at - from)) / length},${100 - (100 * value) / top}`)
      .join(" ");
  return (
    <svg class="sparkline" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
      <line x1="0" y1="100" x2="100" y2="100" />
      {length > 0 && <polygon points={`0,100 ${line()} 100,100`} />}
      {length > 0 && <polyline points={line()} />}
    </svg>
  );
}
