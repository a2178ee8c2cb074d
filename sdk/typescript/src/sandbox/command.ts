import type { Bytes } from "../bytes.js";
import { type Content, toSource } from "../content.js";
import { GlacError, hasCode } from "../errors.js";
import type { Exec, Exit, RunResult, Signal } from "../generated/schema.js";
import type { Transport } from "../http/transport.js";
import { type CallOptions, until } from "../waiting.js";
import { type Output, type OutputOptions, OutputTail, readOutput } from "./output.js";
import { type BytesResult, type CommandOptions, type OutputCallbacks, withOutput } from "./run.js";
import { type AttachOptions, Terminal } from "./terminal.js";

/** Input is sent in pieces, so that little is sent again after a broken connection. */
const INPUT_PIECE_BYTES = 1 << 20;

export interface ResultOptions
  extends CallOptions, OutputCallbacks, Pick<CommandOptions, "encoding"> {}

export interface InputOptions extends CallOptions {
  /** End the command's input after this. */
  close?: boolean;
}

/** A command that has been started. Iterating it gives its output, until it ends. */
export class Command implements AsyncIterable<Output> {
  readonly #transport: Transport;
  readonly #sandbox: string;
  #id: string;
  #info: Exec | undefined;
  /** The length of all its input so far. Only the handle that started it can know that. */
  #inputOffset: number | undefined;
  #lastWrite: Promise<unknown> = Promise.resolve();

  constructor(transport: Transport, sandbox: string, exec: string | Exec, inputOffset?: number) {
    this.#transport = transport;
    this.#sandbox = sandbox;
    this.#id = typeof exec === "string" ? exec : exec.id;
    this.#info = typeof exec === "string" ? undefined : exec;
    this.#inputOffset = inputOffset;
  }

  get id(): string {
    return this.#id;
  }

  /** The command, as the server last described it to this handle. */
  get info(): Exec {
    if (this.#info) return this.#info;
    throw new GlacError("not_loaded", `${this.id} has not been read yet; call \`refresh()\` first`);
  }

  async refresh({ signal }: CallOptions = {}): Promise<Exec> {
    return this.#note(await this.#transport.call("get_exec", { path: this.#path, signal }));
  }

  /** Waits for its end, and reads none of its output. */
  async wait({ signal }: CallOptions = {}): Promise<Exec & Exit> {
    const call = { path: this.#path, query: { wait: true }, signal };
    return this.#note(await this.#transport.call("get_exec", call)) as Exec & Exit;
  }

  /** Waits for its end, and gives the last 16 MiB of its output too. */
  result(options: ResultOptions & { encoding: "bytes" }): Promise<BytesResult>;
  result(options?: ResultOptions & { encoding?: "utf-8" | "base64" }): Promise<RunResult>;
  result(options?: ResultOptions): Promise<RunResult | BytesResult>;
  async result(options: ResultOptions = {}): Promise<RunResult | BytesResult> {
    const { onStdout, onStderr, signal } = options;
    // With nobody watching, output that would be dropped anyway need not be fetched.
    const ended = onStdout || onStderr ? undefined : await this.wait({ signal });
    const tail = new OutputTail();
    for await (const piece of this.output({ signal })) {
      tail.push(piece);
      if (piece.text) await (piece.stream === "stderr" ? onStderr : onStdout)?.(piece.text);
    }

    const [stdout, stderr]: [Bytes[], Bytes[]] = [[], []];
    let truncated = false;
    for (let piece = tail.shift(); piece; piece = tail.shift()) {
      (piece.stream === "stderr" ? stderr : stdout).push(piece.data);
      truncated ||= piece.dropped > 0;
    }
    const end = ended ?? (await this.wait({ signal }));
    const { id, exit_code, timed_out } = end;
    const duration_ms = end.duration_ms ?? 0;
    const summary = { id, exit_code, signal: end.signal, timed_out, truncated, duration_ms };
    return withOutput(summary, stdout, stderr, options.encoding);
  }

  /** Its output, each byte once. Leaving the loop does not affect the command. */
  async *output(options: OutputOptions = {}): AsyncGenerator<Output, Exit | undefined> {
    // By the next call or connection, this name may mean a later run.
    if (this.#id === "service") await this.refresh(options);
    return yield* readOutput(this.#transport, this.#path, options);
  }

  [Symbol.asyncIterator](): AsyncGenerator<Output, Exit | undefined> {
    return this.output();
  }

  /**
   * Feeds a command that was started with `open_stdin`, and returns once it has taken the data.
   * Writes arrive in the order of their calls.
   */
  write(content: Content, options: InputOptions = {}): Promise<void> {
    const write = this.#lastWrite.then(() => this.#feed(content, options));
    this.#lastWrite = write.catch(() => undefined);
    return until(write, options.signal);
  }

  /** Ends its input. */
  closeStdin(options: CallOptions = {}): Promise<void> {
    return this.write("", { ...options, close: true });
  }

  /** Sends a signal to its process group. */
  async kill(which: Signal = "SIGTERM", { signal }: CallOptions = {}): Promise<Exec> {
    const call = { path: this.#path, body: { signal: which }, signal };
    return this.#note(await this.#transport.call("kill_exec", call));
  }

  /** Connects to the terminal of a command that was started with `tty`. */
  attach(options: AttachOptions = {}): Promise<Terminal> {
    return Terminal.attach(this.#transport, this.#sandbox, this, options);
  }

  get #path(): [string, string] {
    return [this.#sandbox, this.#id];
  }

  #note(info: Exec): Exec {
    this.#id = info.id;
    return (this.#info = info);
  }

  async #feed(content: Content, { close = false, signal }: InputOptions): Promise<void> {
    for await (const chunk of toSource(content).chunks()) {
      for (let start = 0; start < chunk.length; start += INPUT_PIECE_BYTES) {
        await this.#feedPiece(chunk.subarray(start, start + INPUT_PIECE_BYTES), false, signal);
      }
    }
    if (close) await this.#feedPiece(new Uint8Array(), true, signal).catch(unlessEnded);
  }

  async #feedPiece(piece: Uint8Array, close: boolean, signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    const offset = this.#inputOffset;
    // If this fails, nobody knows how much of it the command has had.
    this.#inputOffset = undefined;
    const repeat = offset === undefined && !close ? "if_refused" : "harmless";
    const call = { path: this.#path, query: { offset, close }, content: toSource(piece), signal };
    await this.#transport.perform("write_stdin", { ...call, repeat }, "command_ended");
    if (offset !== undefined) this.#inputOffset = offset + piece.length;
  }
}

/** A command may end as soon as it has read enough, and then its input is closed anyway. */
function unlessEnded(error: unknown): void {
  if (!hasCode(error, "command_ended")) throw error;
}
