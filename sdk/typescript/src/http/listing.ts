export interface Page<T> {
  items: T[];
  next_cursor?: string | null;
}

/** A list that is fetched page by page, as it is iterated. Each iteration starts anew. */
export class Listing<T> implements AsyncIterable<T> {
  readonly #page: (cursor?: string) => Promise<Page<T>>;

  constructor(page: (cursor?: string) => Promise<Page<T>>) {
    this.#page = page;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<T, void> {
    let cursor: string | undefined;
    do {
      const page = await this.#page(cursor);
      yield* page.items;
      cursor = page.next_cursor ?? undefined;
    } while (cursor !== undefined);
  }

  /** Every item of every page. */
  async all(): Promise<T[]> {
    const items = [];
    for await (const item of this) items.push(item);
    return items;
  }
}
