import { type Bytes, decode } from "../bytes.js";
import { type Content, toSource } from "../content.js";
import { apiError } from "../errors.js";
import type { Entry, FileEvent, Mode, UpdateFile, WatchLine } from "../generated/schema.js";
import { jsonLines } from "../http/lines.js";
import { prepare } from "../http/request.js";
import type { Transport } from "../http/transport.js";
import type { LocalEntry, Source } from "../platform.js";
import type { CallOptions } from "../waiting.js";
import { download, type FileRange, isPastEnd, rangeHeaders } from "./download.js";

/** How many of a folder's files are sent at a time. */
const UPLOADS_AT_ONCE = 8;

export interface FileOptions extends CallOptions {
  /** Whose rights to act with. Default: root's. */
  user?: string;
}

export interface ReadOptions extends FileOptions, FileRange {}

export interface ModeOptions extends FileOptions {
  /** Permissions, as an octal string such as `0644`. */
  mode?: Mode;
}

export interface WriteOptions extends ModeOptions {
  /** Write in place, from this position, instead of replacing the file. */
  offset?: number;
}

/** A sandbox's files. A relative path starts where a command would. */
export class Files {
  readonly #transport: Transport;
  readonly #sandbox: { readonly id: string };

  constructor(transport: Transport, sandbox: { readonly id: string }) {
    this.#transport = transport;
    this.#sandbox = sandbox;
  }

  async read(path: string, options: ReadOptions = {}): Promise<Bytes> {
    const { offset, length, ...rest } = options;
    const call = { ...this.#about(path, rest), headers: rangeHeaders({ offset, length }) };
    try {
      return await this.#transport.bytes("read_file", call);
    } catch (error) {
      if (isPastEnd(error)) return new Uint8Array();
      throw error;
    }
  }

  /** Reads it as UTF-8, with U+FFFD for bytes that are not. */
  async readText(path: string, options?: ReadOptions): Promise<string> {
    return decode(await this.read(path, options));
  }

  /** Reads it piece by piece, and resumes after a broken connection if it has not changed. */
  readStream(path: string, options: ReadOptions = {}): AsyncGenerator<Bytes, void> {
    const { offset, length, ...rest } = options;
    return download(this.#transport, this.#about(path, rest), { offset, length }, false);
  }

  /** Replaces it in one step, and makes the folders above it. */
  async write(path: string, content: Content, options: WriteOptions = {}): Promise<Entry> {
    return this.#put(path, toSource(content), options);
  }

  /**
   * In Node, streams a local file to `path`, with its permissions. A local folder's content goes
   * into the folder `path`, with its symlinks as they are.
   */
  async upload(local: string, path: string, options: FileOptions = {}): Promise<Entry> {
    const entries = this.#transport.platform.disk.walk(local)[Symbol.asyncIterator]();
    const running = new Set<Promise<unknown>>();
    let top: Entry | undefined;
    let failure: { error: unknown } | undefined;
    try {
      for (let next = await entries.next(); !next.done && !failure; next = await entries.next()) {
        const sending = this.#uploadEntry(path, next.value, options);
        // A folder must be there, with its own mode, before what is in it.
        if (!top || "folder" in next.value.content) {
          const entry = await sending;
          top ??= entry;
          continue;
        }
        const task: Promise<unknown> = sending
          .catch((error: unknown) => (failure ??= { error }))
          .finally(() => running.delete(task));
        if (running.add(task).size >= UPLOADS_AT_ONCE) await Promise.race(running);
      }
    } finally {
      await Promise.all(running);
      await entries.return?.();
    }
    if (failure) throw failure.error;
    return top as Entry;
  }

  /** In Node, streams a file to a local path, which holds all of it or is left as it was. */
  async download(path: string, local: string, options: ReadOptions = {}): Promise<void> {
    const { offset, length, ...rest } = options;
    const chunks = download(this.#transport, this.#about(path, rest), { offset, length }, true);
    await this.#transport.platform.disk.save(local, chunks);
  }

  /** A folder's entries, by name. */
  async list(path: string, options: FileOptions = {}): Promise<Entry[]> {
    return (await this.#transport.call("list_files", this.#about(path, options))).entries;
  }

  /**
   * The changes in a folder, from when this resolves until the folder has gone. Leaving the loop or
   * `signal` ends it. A broken connection is thrown, since some could be missed before the next.
   */
  async watch(
    path: string,
    { recursive, ...options }: FileOptions & { recursive?: boolean } = {},
  ): Promise<AsyncGenerator<FileEvent, void>> {
    const call = this.#about(path, options);
    const request = prepare("watch_files", { ...call, query: { ...call.query, recursive } });
    const answer = await this.#transport.send(request);
    return (async function* () {
      for await (const line of jsonLines<WatchLine>(answer.body)) {
        if ("error" in line) throw apiError(line.error, {});
        if ("event" in line) yield line.event;
      }
    })();
  }

  /** Describes the path itself, not what a symlink there points to. */
  stat(path: string, options: FileOptions = {}): Promise<Entry> {
    return this.#transport.call("stat_file", this.#about(path, options));
  }

  /** Makes a folder and those above it. It may exist already. */
  mkdir(path: string, options: ModeOptions = {}): Promise<Entry> {
    return this.#transport.call("make_dir", { ...this.#about(path, options), repeat: "harmless" });
  }

  /** Makes `path` a symlink to `target`. */
  symlink(path: string, target: string, options: FileOptions = {}): Promise<Entry> {
    const call = { ...this.#about(path, options), body: { target } };
    return this.#transport.call("make_symlink", { ...call, repeat: "harmless" });
  }

  move(from: string, to: string, { signal, ...query }: FileOptions = {}): Promise<Entry> {
    const body = { from, to };
    return this.#transport.call("move_file", { path: [this.#sandbox.id], query, body, signal });
  }

  /** Removes a file or a folder. One that is not empty needs `recursive`. */
  remove(path: string, options: FileOptions & { recursive?: boolean } = {}): Promise<void> {
    return this.#transport.delete("delete_file", this.#about(path, options));
  }

  /** Sets its mode, size or time. */
  setAttributes(path: string, { user, signal, ...body }: UpdateFile & FileOptions): Promise<Entry> {
    return this.#transport.call("update_file", { ...this.#about(path, { user, signal }), body });
  }

  /** Options are passed on as they are, so that the server refuses a misspelt one by name. */
  #about<Options extends FileOptions>(path: string, { signal, ...query }: Options) {
    return { path: [this.#sandbox.id] as [string], query: { ...query, path }, signal };
  }

  #put(path: string, content: Source, options: WriteOptions): Promise<Entry> {
    return this.#transport.call("write_file", { ...this.#about(path, options), content });
  }

  #uploadEntry(top: string, entry: LocalEntry, options: FileOptions): Promise<Entry> {
    const { relative, mode, content } = entry;
    const path = relative ? `${top}/${relative}` : top;
    if ("file" in content) return this.#put(path, content.file, { mode, ...options });
    if ("target" in content) return this.symlink(path, content.target, options);
    return this.mkdir(path, { mode, ...options });
  }
}
