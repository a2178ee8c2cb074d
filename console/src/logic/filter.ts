/** Filtering and ordering lists. */

import type { SandboxInfo } from "glac";

/** Its labels, but for the one that the platform gives to every sandbox. */
export function labelsOf({ metadata }: Pick<SandboxInfo, "metadata">): [string, string][] {
  return Object.entries(metadata).filter(([key]) => key !== "product");
}

/** A test that every word of the query is in the name, the id, the image or a `key=value` label. */
export function matcher(query: string): (sandbox: SandboxInfo) => boolean {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return () => true;
  return (sandbox) => {
    const labels = labelsOf(sandbox).map((label) => label.join("="));
    const text = [sandbox.name ?? "", sandbox.image, ...labels].join("\n").toLowerCase();
    // Ids are random, so a short word would be found inside a few by chance.
    const inId = (word: string) => word.length >= 4 && sandbox.id.includes(word);
    return words.every((word) => text.includes(word) || inId(word));
  };
}

export function newestFirst<T extends { created_at: string }>(items: Iterable<T>): T[] {
  const dated = Array.from(items, (item) => ({ item, at: Date.parse(item.created_at) }));
  return dated.sort((a, b) => b.at - a.at).map(({ item }) => item);
}
