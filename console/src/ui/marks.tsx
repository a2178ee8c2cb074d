/** Small things that sit in a line of text. */

import type { ComponentChildren } from "preact";
import { ago, instant } from "../logic/format.ts";
import type { Phase } from "../logic/phase.ts";
import { useNow } from "../state/time.ts";
import { Icon, type IconName, Spinner } from "./icon.tsx";

export function Badge({
  tone,
  icon,
  children,
}: {
  tone: Phase;
  icon?: IconName;
  children: ComponentChildren;
}) {
  const mark = tone === "starting" ? <Spinner /> : <span class="dot" />;
  return (
    <span class="badge" data-tone={tone}>
      {icon ? <Icon name={icon} /> : mark}
      {children}
    </span>
  );
}

export function Ago({ at }: { at: string }) {
  return (
    <time dateTime={at} title={instant(Date.parse(at))}>
      {ago(Date.parse(at), useNow())}
    </time>
  );
}

export function Chip({ pair: [key, value] }: { pair: [string, string] }) {
  return (
    <span class="chip clip" title={`${key}=${value}`}>
      <span class="faint">{key}=</span>
      {value}
    </span>
  );
}

/** Nothing, if there are no pairs. */
export function chips(pairs: [string, string][]) {
  return (
    pairs.length > 0 && (
      <div class="row">
        {pairs.map((pair) => (
          <Chip key={pair[0]} pair={pair} />
        ))}
      </div>
    )
  );
}
