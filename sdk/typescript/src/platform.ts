// All that differs between Node and a browser. The rest of the SDK knows only these interfaces.

import type { Bytes } from "./bytes.js";
import type { Settings } from "./settings.js";

/** The body of a request. */
export interface Source {
  /** Whether `chunks` can be called again, for another attempt. */
  readonly repeatable: boolean;
  /** All of it, if it exists in one piece. */
  readonly whole?: Uint8Array | Blob;
  /** A chunk is good only until the next is asked for. */
  chunks(): AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

export interface HttpRequest {
  method: string;
  /** With its query, below the server's URL. */
  path: string;
  headers: Record<string, string>;
  body?: Source;
  /** Whether the caller is done with each chunk of a successful answer when it asks for the next. */
  borrows?: boolean;
  signal?: AbortSignal;
}

/** An answer whose body is still to come. Leaving the loop over `body` hangs up. */
export interface HttpAnswer {
  status: number;
  header(name: string): string | null;
  body: AsyncIterable<Bytes>;
}

/** An open WebSocket. */
export interface Socket {
  send(frame: Uint8Array | string): void;
}

export interface SocketListener {
  opened(socket: Socket): void;
  received(frame: Bytes | string): void;
}

export interface LocalEntry {
  /** Below the folder that is walked, with `/` between names. Empty for the top itself. */
  relative: string;
  mode: string;
  content: { file: Source } | { folder: true } | { target: string };
}

/** The local machine's files. */
export interface Disk {
  read(path: string): Source;
  /** A file, or a folder and then all that is below it. */
  walk(path: string): AsyncIterable<LocalEntry>;
  /** Replaces a file in one step, once all of it has come. */
  save(path: string, chunks: AsyncIterable<Bytes>): Promise<void>;
}

/** The way to one server. A failure of the connection is thrown as a `ConnectionError`. */
export interface Platform {
  readonly settings: Settings;
  readonly disk: Disk;
  /** Whether `socket` sends its request's headers, which a web page cannot. */
  readonly socketsHaveHeaders: boolean;
  send(request: HttpRequest): Promise<HttpAnswer>;
  /** Runs a WebSocket until it closes, for whatever reason. Aborting closes it. */
  socket(request: HttpRequest, listener: SocketListener): Promise<void>;
  /** Closes the connections that are kept for later calls. */
  close(): void;
}
