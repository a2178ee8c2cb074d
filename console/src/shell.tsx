/** The frame around every page. */

import type { ComponentChildren } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { usd } from "./logic/format.ts";
import { CapGauge, isCapped } from "./pages/cap.tsx";
import { SECTIONS, type Section } from "./sections.tsx";
import { signOut } from "./state/access.ts";
import { useCell } from "./state/cell.ts";
import { messageOf } from "./state/errors.ts";
import { href, usePlace } from "./state/router.ts";
import { useSession } from "./state/session.ts";
import { Button } from "./ui/button.tsx";
import { DialogHost } from "./ui/dialog.tsx";
import { Icon, Logo, Spinner } from "./ui/icon.tsx";
import { Empty } from "./ui/states.tsx";
import { ThemeSwitch } from "./ui/theme.tsx";
import { Toasts } from "./ui/toast.tsx";

export function Shell() {
  const { parts } = usePlace();
  const [first, ...rest] = parts;
  const section = first === undefined ? SECTIONS[0] : SECTIONS.find(({ path }) => path === first);

  // A new page starts at its top, and the keyboard with it if its last place has gone.
  const main = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    main.current?.scrollTo(0, 0);
    if (document.activeElement === document.body) main.current?.focus();
  }, [parts.join("/")]);

  return (
    <div class="shell">
      <button class="button skip" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <Sidebar current={section} />
      <main ref={main} tabIndex={-1}>
        <Banner />
        <Guarded key={parts.slice(0, 2).join("/")}>
          {section?.page(rest) ?? <Empty icon="search" title="There is no such page" />}
        </Guarded>
      </main>
      <DialogHost />
      <Toasts />
    </div>
  );
}

function Sidebar({ current }: { current: Section | undefined }) {
  const session = useSession();
  const [project, isOperator] = [useCell(session.project), useCell(session.isOperator)];
  const sections = SECTIONS.filter(({ forOperator }) => isOperator || !forOperator);
  return (
    <header class="sidebar">
      <a class="brand" href={href("sandboxes")}>
        <Logo size={30} />
        <span>
          <strong>Glac</strong>
          <small class="clip">{project.name}</small>
        </span>
      </a>
      <nav aria-label="Sections">
        {sections.map((section) => (
          <a
            key={section.path}
            href={href(section.path)}
            aria-current={section === current ? "page" : undefined}
          >
            <Icon name={section.icon} />
            {section.name}
          </a>
        ))}
      </nav>
      <a class="spend" href={href("usage")}>
        <span class="faint">Spent this month</span>
        <span>
          <strong>{usd(project.spent_usd)}</strong>
          {project.spend_cap_usd != null && (
            <span class="faint"> of {usd(project.spend_cap_usd)}</span>
          )}
        </span>
        <CapGauge project={project} />
      </a>
      <footer>
        <ThemeSwitch />
        <Button small kind="quiet" icon="leave" onClick={() => signOut()}>
          Sign out
        </Button>
      </footer>
    </header>
  );
}

export function Outage() {
  return (
    <div class="outage" role="alert">
      <Spinner />
      The server is not answering. Trying again…
    </div>
  );
}

function Banner() {
  const session = useSession();
  const [online, project] = [useCell(session.online), useCell(session.project)];
  if (!online) return <Outage />;
  if (!isCapped(project)) return null;
  return (
    <div class="outage" role="status">
      <Icon name="alert" />
      This project is at its spend cap, so its sandboxes cannot start or wake.
    </div>
  );
}

/** A page that cannot be drawn leaves the rest of the console working. */
function Guarded({ children }: { children: ComponentChildren }) {
  const [error, reset] = useErrorBoundary((error) => reportError(error)) as [unknown, () => void];
  if (error === undefined) return <>{children}</>;
  return (
    <Empty
      icon="alert"
      title="This page could not be shown"
      action={<Button onClick={reset}>Try again</Button>}
    >
      {messageOf(error)}
    </Empty>
  );
}
