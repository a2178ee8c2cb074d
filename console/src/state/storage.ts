/** What the browser keeps. One that refuses storage still runs the console, and forgets. */

export type Shelf = "sessionStorage" | "localStorage";

export function recall(shelf: Shelf, key: string): string | undefined {
  try {
    return window[shelf].getItem(`glac.${key}`) ?? undefined;
  } catch {
    return undefined;
  }
}

export function keep(shelf: Shelf, key: string, value: string | undefined): void {
  try {
    if (value === undefined) window[shelf].removeItem(`glac.${key}`);
    else window[shelf].setItem(`glac.${key}`, value);
  } catch {
    // It lasts until the page is left.
  }
}

/** A tab that this one opens gets a copy of its key, which signing out here would not reach. */
export function forgetIn(tab: Window): void {
  try {
    tab.sessionStorage.clear();
  } catch {
    // Then nothing was kept to be copied.
  }
}
