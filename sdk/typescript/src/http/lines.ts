import { textDecoder } from "../bytes.js";
import { badAnswer, broken } from "../errors.js";

/** Cuts text into lines as it comes, in time that is linear in its length. */
export class LineSplitter {
  /** What has come since the last line's end. */
  rest = "";

  push(text: string): string[] {
    const lines = text.split("\n");
    lines[0] = this.rest + lines[0];
    this.rest = lines.pop() ?? "";
    return lines.filter((line) => line !== "");
  }
}

/** The object that the text holds, if it is JSON and holds one. */
export function tryObject(text: string): object | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

export function parseObject<T>(text: string): T {
  const value = tryObject(text);
  if (!value) throw badAnswer(`it begins with ${JSON.stringify(text.slice(0, 60))}`);
  return value as T;
}

/** The values of an NDJSON body. */
export async function* jsonLines<T>(body: AsyncIterable<Uint8Array>): AsyncGenerator<T, void> {
  const decoder = textDecoder();
  const splitter = new LineSplitter();
  for await (const chunk of body) {
    for (const line of splitter.push(decoder.decode(chunk, { stream: true }))) {
      yield parseObject<T>(line);
    }
  }
  if (splitter.rest) throw broken("the answer ended in the middle of a line");
}
