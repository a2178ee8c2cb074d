/** A value that lives outside the component tree, and that components can watch. */

import { useLayoutEffect, useState } from "preact/hooks";

export class Cell<T> {
  readonly #watchers = new Set<(value: T) => void>();
  #value: T;

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set(value: T): void {
    if (Object.is(value, this.#value)) return;
    this.#value = value;
    for (const watcher of this.#watchers) watcher(value);
  }

  /** Gives the function that stops watching. */
  watch(watcher: (value: T) => void): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }
}

export function useCell<T>(cell: Cell<T>): T {
  const [, show] = useState(() => cell.value);
  useLayoutEffect(() => {
    show(() => cell.value);
    return cell.watch((value) => show(() => value));
  }, [cell]);
  return cell.value;
}
