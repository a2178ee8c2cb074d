/** The parts that pages are laid out from. */

import { type ComponentChildren, Fragment } from "preact";
import { useEffect } from "preact/hooks";
import { Icon } from "./icon.tsx";

interface PageProps {
  title: string;
  /** Beside the title. */
  badge?: ComponentChildren;
  /** Under the title. */
  lead?: ComponentChildren;
  actions?: ComponentChildren;
  back?: { href: string; name: string };
  slim?: boolean;
  children: ComponentChildren;
}

export function useTitle(title: string): void {
  useEffect(() => void (document.title = `${title} · Glac`), [title]);
}

export function Page({ title, badge, lead, actions, back, slim, children }: PageProps) {
  useTitle(title);
  return (
    <div class={slim ? "page slim" : "page"}>
      {back && (
        <a class="back" href={back.href} aria-label={`Back to ${back.name}`}>
          <Icon name="back" />
          {back.name}
        </a>
      )}
      <header class="page-head">
        <div>
          <div class="row">
            <h1>{title}</h1>
            {badge}
          </div>
          {lead && <p class="faint">{lead}</p>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      {children}
    </div>
  );
}

export function Card({
  title,
  aside,
  children,
}: {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

/** Names and their values. One with no value is left out. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <Fragment key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </Fragment>
          ),
      )}
    </dl>
  );
}

interface FigureProps {
  name: string;
  value: string;
  unit?: string;
  tone?: string;
}

/** What a tile holds. */
export function Figure({ name, value, unit, tone }: FigureProps) {
  return (
    <>
      <span class="tile-name">
        {tone && <span class="dot" data-tone={tone} />}
        {name}
      </span>
      <strong>
        {value}
        {unit && <small> {unit}</small>}
      </strong>
    </>
  );
}

export function Gauge({ share, tone }: { share: number; tone?: string }) {
  return (
    <span class="gauge" aria-hidden="true">
      <span data-tone={tone} style={{ width: `${Math.min(100, share * 100)}%` }} />
    </span>
  );
}
