// A terminal's WebSocket, joined again from its position whenever it breaks.
//
// Output arrives exactly once. A key arrives at most once: one that is under way when the
// connection breaks is not sent again, and those that are typed after that wait for the next.

import { type Bytes, collect, encode } from "../bytes.js";
import { apiError, broken, GlacError, hasCode, invalidArgument } from "../errors.js";
import type { Exit, TtyEvent, TtySize } from "../generated/schema.js";
import { tryObject } from "../http/lines.js";
import { prepare } from "../http/request.js";
import type { Retry } from "../http/retry.js";
import type { Transport } from "../http/transport.js";
import type { Socket } from "../platform.js";
import { type CallOptions, deferred, until } from "../waiting.js";
import type { Command } from "./command.js";
import { type Output, OutputCursor, OutputTail } from "./output.js";

const LARGEST_FRAME_BYTES = 1 << 20;

/** A token is checked only as the socket opens. */
const TOKEN_SECONDS = 60;

export interface AttachOptions extends CallOptions, Partial<TtySize> {
  /** The position in its output to start from. Default: 0, which repeats all that is kept. */
  offset?: number;
}

/**
 * A connection to a command's terminal. Iterating it gives the output, until the command ends or
 * the terminal is closed. A later loop goes on where an earlier one left off.
 */
export class Terminal implements AsyncIterable<Output>, AsyncDisposable {
  /** The command that runs on it. */
  readonly command: Command;
  readonly #transport: Transport;
  readonly #path: [string, string];
  readonly #cursor: OutputCursor;
  readonly #unread = new OutputTail();
  readonly #closing = new AbortController();
  readonly #opened = deferred();
  readonly #ended: Promise<Exit>;
  #changed = deferred();
  #isOver = false;
  #socket: Socket | undefined;
  #unsent: Uint8Array[] = [];
  #size: TtySize | undefined;

  private constructor(transport: Transport, sandbox: string, command: Command, offset: number) {
    this.command = command;
    this.#transport = transport;
    this.#path = [sandbox, command.id];
    this.#cursor = new OutputCursor(offset);
    this.#ended = this.#stayJoined();
    // A failure is told to whoever reads or waits, and perhaps nobody does.
    this.#ended.catch(() => undefined);
  }

  static async attach(
    transport: Transport,
    sandbox: string,
    command: Command,
    { offset = 0, cols, rows, signal }: AttachOptions,
  ): Promise<Terminal> {
    signal?.throwIfAborted();
    const terminal = new Terminal(transport, sandbox, command, offset);
    try {
      if (cols !== undefined || rows !== undefined) terminal.resize(cols ?? 80, rows ?? 24);
      await until(Promise.race([terminal.#opened.promise, terminal.#ended]), signal);
    } catch (error) {
      terminal.close();
      throw error;
    }
    signal?.addEventListener("abort", () => terminal.#closing.abort(signal.reason), {
      signal: terminal.#closing.signal,
    });
    return terminal;
  }

  /** The id of its command, by which it can be attached to again. */
  get id(): string {
    return this.command.id;
  }

  /** Types into it. After its end, this does nothing. */
  write(keys: string | Uint8Array): void {
    if (this.#isOver) return;
    const bytes = typeof keys === "string" ? encode(keys) : new Uint8Array(keys);
    for (let start = 0; start < bytes.length; start += LARGEST_FRAME_BYTES) {
      const frame = bytes.subarray(start, start + LARGEST_FRAME_BYTES);
      if (this.#socket) this.#socket.send(frame);
      else this.#unsent.push(frame);
    }
  }

  resize(cols: number, rows: number): void {
    // The server would answer a bad size by ending the connection.
    if (![cols, rows].every((count) => Number.isInteger(count) && count >= 1 && count <= 0xffff)) {
      throw invalidArgument(`a terminal cannot be ${cols} by ${rows}; give two of 1 to 65,535`);
    }
    this.#size = { cols, rows };
    this.#socket?.send(JSON.stringify({ resize: this.#size }));
  }

  /** Waits for the command's end, whether or not the output is being read. */
  wait({ signal }: CallOptions = {}): Promise<Exit> {
    return until(this.#ended, signal);
  }

  /** Disconnects, and leaves the command running. */
  close(): void {
    this.#closing.abort(new GlacError("terminal_closed", "the terminal was closed before its end"));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.close();
    await this.#ended.catch(() => undefined);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Output, void> {
    for (;;) {
      const piece = this.#unread.shift();
      if (piece) yield piece;
      else if (this.#isOver) break;
      else await this.#changed.promise;
    }
    await this.#ended.catch((error: unknown) => {
      if (!hasCode(error, "terminal_closed")) throw error;
    });
  }

  async #stayJoined(): Promise<Exit> {
    const retry = this.#transport.retry("harmless");
    try {
      for (;;) {
        try {
          const exit = await this.#join(retry);
          for (const piece of this.#cursor.finish()) this.#unread.push(piece);
          return exit;
        } catch (error) {
          await retry.after(error, this.#closing.signal);
        }
      }
    } finally {
      this.#isOver = true;
      this.#changed.resolve();
      this.close();
    }
  }

  /** One connection. */
  async #join(retry: Retry): Promise<Exit> {
    const call = { path: this.#path, signal: this.#closing.signal };
    const query = { sandbox_token: await this.#token(), offset: this.#cursor.offset };
    let hasOpened = false;
    let last: TtyEvent | undefined;
    await this.#transport.socket(prepare("attach_terminal", { ...call, query }), {
      opened: (socket) => {
        hasOpened = true;
        this.#begin(socket);
      },
      received: (frame) => {
        retry.progressed();
        if (typeof frame !== "string") return this.#show(frame);
        // A newer server may have more to tell.
        const event = (tryObject(frame) ?? {}) as TtyEvent;
        if ("dropped" in event) this.#cursor.skip(event.dropped);
        else if ("exit" in event || "error" in event) last = event;
      },
    });
    this.#socket = undefined;
    if (last && "exit" in last) return last.exit;
    if (last && "error" in last) throw apiError(last.error);
    if (hasOpened) throw broken("the terminal closed before its command ended");
    await this.#askWhyRefused();
    throw broken("the terminal's WebSocket did not open; check that any proxy passes upgrades");
  }

  #begin(socket: Socket): void {
    this.#socket = socket;
    if (this.#size) this.resize(this.#size.cols, this.#size.rows);
    for (const frame of this.#unsent.splice(0)) socket.send(frame);
    this.#opened.resolve();
  }

  #show(data: Bytes): void {
    this.#unread.push(this.#cursor.take("stdout", data));
    this.#changed.resolve();
    this.#changed = deferred();
  }

  /** What a web page puts in the URL. URLs end up in logs, so a project's key stays out of it. */
  async #token(): Promise<string | undefined> {
    const { socketsHaveHeaders, settings } = this.#transport.platform;
    if (socketsHaveHeaders) return undefined;
    try {
      const { token } = await this.#transport.call("create_token", {
        path: [this.#path[0]],
        body: { scopes: ["tty"], expires_in_seconds: TOKEN_SECONDS },
        repeat: "harmless",
        signal: this.#closing.signal,
      });
      return token;
    } catch (error) {
      // Only a token is refused another.
      if (hasCode(error, "forbidden")) return settings.key;
      throw error;
    }
  }

  /**
   * A page is not told why a WebSocket failed, so this sends the same request as plain HTTP. If
   * the server objects only to that, the failure was the connection's.
   */
  async #askWhyRefused(): Promise<void> {
    const request = prepare("attach_terminal", { path: this.#path, signal: this.#closing.signal });
    try {
      await collect((await this.#transport.send(request)).body);
    } catch (error) {
      if (!(hasCode(error, "invalid_field") && error.field === "Upgrade")) throw error;
    }
  }
}
