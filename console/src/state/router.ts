/** The page's address, below /console. Plain links change it, with no reload. */

import { Cell, useCell } from "./cell.ts";

const BASE = "/console";

export interface Place {
  /** The parts of the path. Ids and names need no escapes, so these are not decoded. */
  parts: string[];
  query: URLSearchParams;
}

function here(): Place {
  const parts = location.pathname.slice(BASE.length).split("/").filter(Boolean);
  return { parts, query: new URLSearchParams(location.search) };
}

const place = new Cell(here());

export const usePlace = (): Place => useCell(place);

export function href(path: string, query: Record<string, string | undefined> = {}): string {
  const search = new URLSearchParams();
  for (const [key, value] of Object.entries(query)) if (value) search.set(key, value);
  return `${BASE}/${path}${search.size > 0 ? `?${search}` : ""}`;
}

export function navigate(address: string): void {
  if (address !== location.pathname + location.search) history.pushState(null, "", address);
  place.set(here());
}

/** One parameter of the address, so that a reload keeps it. Changing it adds no history. */
export function useParameter(key: string): [string, (value: string) => void] {
  const value = usePlace().query.get(key) ?? "";
  const set = (next: string) => {
    const query = { ...Object.fromEntries(place.value.query), [key]: next };
    history.replaceState(null, "", href(place.value.parts.join("/"), query));
    place.set(here());
  };
  return [value, set];
}

export function followLinks(): void {
  addEventListener("popstate", () => place.set(here()));
  addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    const address = link?.getAttribute("href");
    const modified = event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
    if (!address?.startsWith(`${BASE}/`) || modified) return;
    event.preventDefault();
    navigate(address);
  });
}
