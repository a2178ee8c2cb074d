// A command's output: each byte once, in order, however many connections it takes.

import { type Bytes, fromBase64, textDecoder } from "../bytes.js";
import { apiError, broken } from "../errors.js";
import type { Exit, OutputLine, Stream } from "../generated/schema.js";
import { jsonLines } from "../http/lines.js";
import { prepare } from "../http/request.js";
import type { Transport } from "../http/transport.js";
import type { CallOptions } from "../waiting.js";

/** As much of a command's output as the server keeps. */
const KEPT_BYTES = 16 << 20;

/** A piece of a command's output. */
export interface Output {
  /** A terminal has only `stdout`. */
  stream: Stream;
  /** The position of its first byte, counted across both streams. */
  offset: number;
  data: Bytes;
  /** The same as text. A character that is split between pieces comes whole, with the later. */
  text: string;
  /** How many bytes just before it were no longer kept when the reader came to them. */
  dropped: number;
}

export interface OutputOptions extends CallOptions {
  /** The position to start from. Default: 0. */
  offset?: number;
  /** Whether to wait for more, until the command ends. Default: true. */
  follow?: boolean;
}

/** Keeps a reader's position, and the state of its text. */
export class OutputCursor {
  offset: number;
  #dropped = 0;
  readonly #decoders = new Map<Stream, TextDecoder>();

  constructor(offset: number) {
    this.offset = offset;
  }

  skip(count: number): void {
    this.offset += count;
    this.#dropped += count;
    // Half a character from before the gap must not be joined to what comes after it.
    this.#decoders.clear();
  }

  take(stream: Stream, data: Bytes): Output {
    const decoder = this.#decoders.get(stream) ?? textDecoder();
    this.#decoders.set(stream, decoder);
    return this.#piece(stream, data, decoder.decode(data, { stream: true }));
  }

  /** What is left to tell at the end: characters that were never completed, or a last gap. */
  *finish(): Generator<Output, void> {
    for (const [stream, decoder] of this.#decoders) {
      const text = decoder.decode();
      if (text) yield this.#piece(stream, new Uint8Array(), text);
    }
    if (this.#dropped > 0) yield this.#piece("stdout", new Uint8Array(), "");
  }

  #piece(stream: Stream, data: Bytes, text: string): Output {
    const piece = { stream, offset: this.offset, data, text, dropped: this.#dropped };
    this.offset += data.length;
    this.#dropped = 0;
    return piece;
  }
}

/** A queue of output that holds as much as the server does, and then drops its oldest pieces. */
export class OutputTail {
  /** Newest last. */
  #incoming: Output[] = [];
  /** Oldest last. */
  #outgoing: Output[] = [];
  #bytes = 0;
  #dropped = 0;

  push(piece: Output): void {
    this.#incoming.push(piece);
    this.#bytes += piece.data.length;
    while (this.#bytes > KEPT_BYTES) {
      const oldest = this.shift();
      if (oldest) this.#dropped = oldest.dropped + oldest.data.length;
    }
  }

  shift(): Output | undefined {
    if (this.#outgoing.length === 0) this.#outgoing = this.#incoming.splice(0).reverse();
    const piece = this.#outgoing.pop();
    if (!piece) return undefined;
    const dropped = piece.dropped + this.#dropped;
    this.#bytes -= piece.data.length;
    this.#dropped = 0;
    return { ...piece, dropped };
  }
}

/** Gives the output, and then how the command ended, if it has. */
export function readOutput(
  transport: Transport,
  path: readonly [sandbox: string, exec: string],
  { offset = 0, follow = true, signal }: OutputOptions,
): AsyncGenerator<Output, Exit | undefined> {
  const cursor = new OutputCursor(offset);
  return transport.resuming(async function* () {
    const query = { offset: cursor.offset, follow };
    const answer = await transport.send(prepare("read_output", { path, query, signal }));
    let exit: Exit | undefined;
    // The body is read to its end, which leaves the connection fit for another call.
    for await (const line of jsonLines<OutputLine>(answer.body)) {
      if ("data" in line) yield cursor.take(line.stream, fromBase64(line.data));
      else if ("dropped" in line) cursor.skip(line.dropped);
      else if ("exit" in line) exit = line.exit;
      else if ("error" in line) {
        throw apiError(line.error, { request_id: answer.header("x-request-id") });
      }
    }
    if (exit) yield* cursor.finish();
    else if (follow) throw broken("the output ended before the command");
    return exit;
  }, signal);
}
