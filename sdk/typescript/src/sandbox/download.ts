// Reading a file over as many connections as it takes, without joining two versions of it.

import type { Bytes } from "../bytes.js";
import { badAnswer, GlacError, hasCode, invalidArgument } from "../errors.js";
import { prepare, type Query } from "../http/request.js";
import type { Transport } from "../http/transport.js";

const PARTIAL_CONTENT = 206;

/** As many as Linux follows. */
const MOST_SYMLINKS = 40;

/** A part of a file. */
export interface FileRange {
  /** The position of the first byte. Default: 0. */
  offset?: number;
  /** The most bytes to read. Default: all that follow. */
  length?: number;
}

export interface FileCall {
  path: [sandbox: string];
  query: Query<"read_file">;
  signal?: AbortSignal;
}

export function rangeHeaders({ offset = 0, length }: FileRange): Record<string, string> {
  if (!Number.isSafeInteger(offset) || offset < 0) {
    throw invalidArgument(`\`offset\` is ${offset}; give a whole number, from 0`);
  }
  if (length === undefined) return offset === 0 ? {} : { range: `bytes=${offset}-` };
  if (!Number.isSafeInteger(length) || length < 1) {
    throw invalidArgument(`\`length\` is ${length}; give a whole number, from 1`);
  }
  return { range: `bytes=${offset}-${offset + length - 1}` };
}

/** A range that begins at or after a file's end holds nothing, as `read(2)` would have it. */
export function isPastEnd(error: unknown): boolean {
  return hasCode(error, "range_not_satisfiable");
}

export async function* download(
  transport: Transport,
  call: FileCall,
  range: FileRange,
  borrows: boolean,
): AsyncGenerator<Bytes, void> {
  let { offset = 0, length } = range;
  const start = offset;
  const version = await versionOf(transport, call);
  const checkVersion = async () => {
    if (offset === start || (await versionOf(transport, call)) === version) return;
    const message = `${call.query.path} changed while its connection was broken; read it again`;
    throw new GlacError("file_changed", message);
  };

  yield* transport.resuming(async function* () {
    if (length === 0 && offset > start) return;
    const headers = rangeHeaders({ offset, length });
    let isChecked = false;
    try {
      const request = prepare("read_file", { ...call, headers });
      const answer = await transport.send({ ...request, borrows });
      const isFromStart = offset > 0 && answer.status !== PARTIAL_CONTENT;
      for await (const chunk of answer.body) {
        if (isFromStart) throw badAnswer("the whole of a file, in place of a range");
        // Only now is the file open, so a change before this moment cannot be missed.
        if (!isChecked) await checkVersion();
        isChecked = true;
        offset += chunk.length;
        if (length !== undefined) length -= chunk.length;
        yield chunk;
      }
    } catch (error) {
      if (!isPastEnd(error)) throw error;
      await checkVersion();
    }
  }, call.signal);
}

/** Something that changes whenever the content of the file at this path does. */
async function versionOf(transport: Transport, call: FileCall): Promise<string | symbol> {
  let { path } = call.query;
  for (let links = 0; ; links++) {
    const entry = await transport
      .call("stat_file", { ...call, query: { ...call.query, path } })
      .catch((error: unknown) => {
        if (links === 0 || !hasCode(error, "not_found")) throw error;
      });
    // Links in /proc can be read though they lead nowhere. Such a read never resumes.
    if (!entry) return Symbol();
    if (!entry.target || links === MOST_SYMLINKS) {
      return JSON.stringify([path, entry.size_bytes, entry.modified_at]);
    }
    const folder = entry.target.startsWith("/") ? "" : path.slice(0, path.lastIndexOf("/") + 1);
    path = folder + entry.target;
  }
}
