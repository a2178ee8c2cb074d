/** The end of a command's output, as text. */

export interface Passage {
  stream: string;
  text: string;
}

/** Keeps the last `limit` characters, in at most `MOST_PASSAGES` runs of one stream or the other. */
export class Transcript {
  static readonly MOST_PASSAGES = 2000;

  /** Whether earlier output is missing. */
  cut = false;
  #passages: Passage[] = [];
  #length = 0;

  constructor(private readonly limit: number) {}

  add(stream: string, text: string): void {
    const last = this.#passages.at(-1);
    if (last?.stream === stream) last.text += text;
    else this.#passages.push({ stream, text });
    this.#length += text.length;
    // Trimming copies, so it waits until there is as much to drop as to keep.
    const crowded = this.#passages.length > 2 * Transcript.MOST_PASSAGES;
    if (crowded || this.#length > 2 * this.limit) this.#trim();
  }

  read(): Passage[] {
    this.#trim();
    return this.#passages.map(({ stream, text }) => ({ stream, text: plain(text) }));
  }

  #trim(): void {
    const kept: Passage[] = [];
    let length = 0;
    for (const { stream, text } of this.#passages.slice(-Transcript.MOST_PASSAGES).reverse()) {
      if (length === this.limit) break;
      const end = text.slice(length - this.limit);
      kept.push({ stream, text: end });
      length += end.length;
    }
    this.cut ||= length < this.#length;
    this.#passages = kept.reverse();
    this.#length = length;
  }
}

// eslint-disable-next-line no-control-regex -- these are the characters to be found
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()].)/g;

/** Without colours, and with only the last state of a line that a progress bar has rewritten. */
export function plain(text: string): string {
  const lines = text.replace(ESCAPES, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}
