/** What stands in a page's place when it is empty, loading or has failed. */

import type { ComponentChildren } from "preact";
import { messageOf } from "../state/errors.ts";
import type { Loaded } from "../state/load.ts";
import { Button } from "./button.tsx";
import { Icon, type IconName, Spinner } from "./icon.tsx";

interface NoticeProps {
  kind?: "error" | "warning";
  icon?: IconName;
  action?: ComponentChildren;
  children: ComponentChildren;
}

export function Notice({ kind, icon = "alert", action, children }: NoticeProps) {
  return (
    <div class={`notice ${kind ?? ""}`} role={kind === "error" ? "alert" : undefined}>
      <Icon name={icon} />
      <div>{children}</div>
      {action}
    </div>
  );
}

interface EmptyProps {
  icon: IconName;
  title: string;
  action?: ComponentChildren;
  children?: ComponentChildren;
}

export function Empty({ icon, title, action, children }: EmptyProps) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children && <p>{children}</p>}
      {action && <div class="row">{action}</div>}
    </div>
  );
}

export function Loading() {
  return (
    <div class="loading">
      <Spinner />
      <span class="unseen">Loading</span>
    </div>
  );
}

/** Draws a value once it is there. After a later failure the last value stays, under the error. */
export function Await<T>({
  loaded,
  children,
}: {
  loaded: Loaded<T>;
  children: (value: T) => ComponentChildren;
}) {
  const { value, error, reload } = loaded;
  const retry = (
    <Button small onClick={reload}>
      Try again
    </Button>
  );
  return (
    <>
      {error !== undefined && (
        <Notice kind="error" action={retry}>
          {messageOf(error)}
        </Notice>
      )}
      {value !== undefined ? children(value) : error === undefined && <Loading />}
    </>
  );
}
