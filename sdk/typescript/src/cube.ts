import { ApiError, hasCode, unless } from "./errors.js";
import type {
  App,
  AppLog,
  AppMetrics,
  AppVersion,
  CreateVersion,
  Rollback,
  Scale,
} from "./generated/schema.js";
import { jsonLines } from "./http/lines.js";
import type { Listing } from "./http/listing.js";
import { prepare, type Query } from "./http/request.js";
import type { ListOptions, Transport } from "./http/transport.js";
import { Sandboxes } from "./resources/sandboxes.js";
import { checkpointRequest, type WithCheckpointSeconds } from "./sandbox/checkpoint.js";
import type { Sandbox } from "./sandbox/sandbox.js";
import type { CallOptions } from "./waiting.js";

type OrNull<Fields> = { [Name in keyof Fields]?: Fields[Name] | null };

/**
 * Null means the default. In a new version, `scale`, `limits` and `stop` are changed field by field,
 * and any other is replaced whole. A new cube must have an `image`.
 */
export type CubeSettings = OrNull<
  Omit<WithCheckpointSeconds<CreateVersion>, "scale"> & { scale?: OrNull<Scale> }
>;

export interface DeployOptions extends CallOptions {
  /** Whether to wait until the deploy is over. Default: true. */
  wait?: boolean;
}

export type LogFilter = Pick<Query<"app_logs">, "tail" | "cursor">;

/** A handle to a cube. `await using` deletes the cube at the end of the block. */
export class Cube implements AsyncDisposable {
  readonly id: string;
  readonly name: string;
  readonly #transport: Transport;
  #info: App;

  constructor(transport: Transport, info: App) {
    this.id = info.id;
    this.name = info.name;
    this.#transport = transport;
    this.#info = info;
  }

  /** The cube, as the server last described it to this handle. */
  get info(): App {
    return this.#info;
  }

  /** Its address, if it is public. */
  get url(): string | null {
    return this.#info.url;
  }

  async refresh({ signal }: CallOptions = {}): Promise<App> {
    return (this.#info = await this.#transport.call("get_app", { path: [this.id], signal }));
  }

  /** Makes a version with these settings changed, and by default waits as `wait` does. */
  async deploy(options: CubeSettings & DeployOptions = {}): Promise<AppVersion> {
    const { signal, wait = true, ...changes } = options;
    const body = { ...changes, checkpoint: checkpointRequest(changes.checkpoint) } as CreateVersion;
    const made = await this.#transport.call("create_version", { path: [this.id], body, signal });
    if (wait) return this.wait({ version: made.number, signal });
    await this.refresh({ signal });
    return made;
  }

  /**
   * Waits until a version, by default `info.latest`, is deployed. Throws `deploy_failed` if it could
   * not be, and the old one then still serves.
   */
  async wait(options: { version?: number } & CallOptions = {}): Promise<AppVersion> {
    const { version = this.#info.latest, signal } = options;
    const call = { path: [this.id, String(version)], query: { wait: true }, signal } as const;
    const found = await this.#transport.call("get_version", call);
    await this.refresh({ signal });
    if (found.status !== "failed") return found;
    const cause = `(${found.failure_code}): ${found.failure}`;
    throw new ApiError("deploy_failed", `version ${version} of cube ${this.name} failed ${cause}`);
  }

  version(number: number, { signal }: CallOptions = {}): Promise<AppVersion> {
    return this.#transport.call("get_version", { path: [this.id, String(number)], signal });
  }

  /** Those that are kept, oldest first. */
  versions(options: ListOptions = {}): Listing<AppVersion> {
    return this.#transport.list("list_versions", [this.id], options, (page) => page.versions);
  }

  /** Returns to a version, by default the last good one before this, and waits until it serves. */
  async rollback({ signal, ...body }: Rollback & CallOptions = {}): Promise<App> {
    const call = { path: [this.id], body, signal } as const;
    return (this.#info = await this.#transport.call("roll_back", call));
  }

  /** Its sandboxes, of all versions. Their labels include `app_version` and any `app_key`. */
  instances(options: ListOptions = {}): Listing<Sandbox> {
    const metadata = { product: "cube", app: this.name };
    return new Sandboxes(this.#transport).list({ ...options, metadata });
  }

  /** The lines that are kept: all, the last `tail`, or those after the id `cursor`. */
  logs(options: LogFilter & ListOptions = {}): Listing<AppLog> {
    return this.#transport.list("app_logs", [this.id], options, (page) => page.logs);
  }

  /** The same and those to come, each once, until the cube is deleted. */
  async *followLogs({ signal, ...filter }: LogFilter & CallOptions = {}): AsyncGenerator<
    AppLog,
    void
  > {
    const [transport, path] = [this.#transport, [this.id] as const];
    const query = { ...filter, follow: true };
    try {
      if (query.tail === 0 && query.cursor === undefined) {
        // Lines must not be missed if the connection breaks before the first.
        query.tail = undefined;
        query.cursor = (await this.logs({ tail: 1, signal }).all()).at(-1)?.id;
      }
      yield* transport.resuming(async function* () {
        const answer = await transport.send(prepare("app_logs", { path, query, signal }));
        for await (const line of jsonLines<AppLog>(answer.body)) {
          query.cursor = line.id;
          yield line;
        }
      }, signal);
      // The stream also ends if the key is revoked, which this throws.
      await this.refresh({ signal });
    } catch (error) {
      if (!hasCode(error, "not_found")) throw error;
    }
  }

  /** Counts of its requests and instances, and latencies, since the server started. */
  metrics({ signal }: CallOptions = {}): Promise<AppMetrics> {
    return this.#transport.call("app_metrics", { path: [this.id], signal });
  }

  /** Deletes it with its versions and instances. Its drive stays. */
  delete({ signal }: CallOptions = {}): Promise<void> {
    return this.#transport.delete("delete_app", { path: [this.id], signal });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await unless("not_found", this.delete());
  }
}
