/** Short news of what an action did. Failures stay until they are dismissed. */

import { useEffect } from "preact/hooks";
import { Cell, useCell } from "../state/cell.ts";
import { messageOf } from "../state/errors.ts";
import { Icon } from "./icon.tsx";

interface Toast {
  id: number;
  text: string;
  failed: boolean;
}

const MOST = 4;
const toasts = new Cell<Toast[]>([]);
let lastId = 0;

function add(text: string, failed: boolean): number {
  toasts.set([...toasts.value, { id: ++lastId, text, failed }].slice(-MOST));
  return lastId;
}

function dismiss(id: number): void {
  toasts.set(toasts.value.filter((toast) => toast.id !== id));
}

export function toast(text: string): void {
  const id = add(text, false);
  setTimeout(() => dismiss(id), 5000);
}

export function toastError(error: unknown): void {
  add(messageOf(error), true);
}

export function Toasts() {
  // They are not for whoever signs in next.
  useEffect(() => () => toasts.set([]), []);
  return (
    <div class="toasts" aria-live="polite">
      {useCell(toasts).map(({ id, text, failed }) => (
        <div key={id} class="toast" role={failed ? "alert" : undefined}>
          <Icon name={failed ? "alert" : "check"} />
          {text}
          <button
            class="button quiet small square push"
            aria-label="Dismiss"
            onClick={() => dismiss(id)}
          >
            <Icon name="close" />
          </button>
        </div>
      ))}
    </div>
  );
}
