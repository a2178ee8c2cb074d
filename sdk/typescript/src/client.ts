import { decode } from "./bytes.js";
import { invalidArgument } from "./errors.js";
import type {
  CommandLine,
  Health,
  Prices,
  Project,
  RunOnce,
  RunResult,
  UpdatePrices,
  UpdateProject,
  Usage,
} from "./generated/schema.js";
import { Transport } from "./http/transport.js";
import type { Platform } from "./platform.js";
import { Secrets, SshKeys } from "./resources/credentials.js";
import { Cubes, Deployments } from "./resources/cubes.js";
import { Events } from "./resources/events.js";
import { Images } from "./resources/images.js";
import { Accounts, Hosts, Keys, Plans, Projects } from "./resources/operator.js";
import { Sandboxes, Snapshots } from "./resources/sandboxes.js";
import { Drives, Volumes } from "./resources/storage.js";
import { Templates, Uploads } from "./resources/templates.js";
import { type UsageOptions, usageQuery } from "./resources/usage.js";
import {
  type BytesResult,
  type CommandOptions,
  convertResult,
  inputFields,
} from "./sandbox/run.js";
import type { CallOptions } from "./waiting.js";

const DEFAULT_PATIENCE_MS = 30_000;

export interface GlacOptions {
  /** The server, such as `http://127.0.0.1:7070`. */
  url?: string;
  /** A project's key, or a sandbox's token. */
  key?: string;
  /** How long an outage is waited out. Default: 30 seconds. Zero turns retries off. */
  patienceMs?: number;
}

/** A sandbox's fields and a command's. */
export type RunOnceOptions = Omit<RunOnce, "command" | "stdin" | "encoding"> & CommandOptions;

/** The whole API, on whichever platform. `Glac` is this with the platform filled in. */
export class Client implements Disposable {
  /** The server's URL. */
  readonly url: string;
  readonly sandboxes: Sandboxes;
  readonly snapshots: Snapshots;
  readonly cubes: Cubes;
  readonly deployments: Deployments;
  readonly drives: Drives;
  readonly volumes: Volumes;
  readonly templates: Templates;
  readonly uploads: Uploads;
  readonly images: Images;
  readonly secrets: Secrets;
  readonly sshKeys: SshKeys;
  readonly events: Events;
  readonly plans: Plans;
  readonly accounts: Accounts;
  readonly projects: Projects;
  readonly keys: Keys;
  readonly hosts: Hosts;
  readonly #transport: Transport;

  protected constructor(platform: Platform, { patienceMs = DEFAULT_PATIENCE_MS }: GlacOptions) {
    if (!(patienceMs >= 0))
      throw invalidArgument(`\`patienceMs\` is ${patienceMs}; give 0 or more`);
    const transport = new Transport(platform, patienceMs);
    this.#transport = transport;
    this.url = platform.settings.url;
    this.sandboxes = new Sandboxes(transport);
    this.snapshots = new Snapshots(transport);
    this.cubes = new Cubes(transport);
    this.deployments = new Deployments(transport);
    this.drives = new Drives(transport);
    this.volumes = new Volumes(transport);
    this.templates = new Templates(transport);
    this.uploads = new Uploads(transport);
    this.images = new Images(transport);
    this.secrets = new Secrets(transport);
    this.sshKeys = new SshKeys(transport);
    this.events = new Events(transport);
    this.plans = new Plans(transport);
    this.accounts = new Accounts(transport);
    this.projects = new Projects(transport);
    this.keys = new Keys(transport);
    this.hosts = new Hosts(transport);
  }

  /** Runs a command in a sandbox that lives only for this call. Aborting deletes the sandbox. */
  run(command: CommandLine, options: RunOnceOptions & { encoding: "bytes" }): Promise<BytesResult>;
  run(
    command: CommandLine,
    options?: RunOnceOptions & { encoding?: "utf-8" | "base64" },
  ): Promise<RunResult>;
  async run(command: CommandLine, options: RunOnceOptions = {}): Promise<RunResult | BytesResult> {
    const { signal, stdin, encoding, ...fields } = options;
    const body = { ...fields, command, ...inputFields(stdin, encoding) };
    // The sandbox goes with a broken connection, and its result with it.
    const call = { path: [], body, repeat: "if_refused", signal } as const;
    return convertResult(await this.#transport.call("run_once", call), body.encoding, encoding);
  }

  /** The key's own project. */
  project({ signal }: CallOptions = {}): Promise<Project> {
    return this.#transport.call("get_own_project", { path: [], signal });
  }

  /** A key that is absent or undefined is left alone, and null means none. */
  updateProject({ signal, ...body }: UpdateProject & CallOptions): Promise<Project> {
    return this.#transport.call("update_own_project", { path: [], body, signal });
  }

  /** What the project has used, with one row for each group. */
  async usage({ signal, ...options }: UsageOptions = {}): Promise<Usage[]> {
    const query = usageQuery(options);
    return (await this.#transport.call("get_usage", { path: [], query, signal })).usage;
  }

  prices({ signal }: CallOptions = {}): Promise<Prices> {
    return this.#transport.call("get_prices", { path: [], signal });
  }

  /** For the operator. */
  updatePrices({ signal, ...body }: UpdatePrices & CallOptions): Promise<Prices> {
    return this.#transport.call("update_prices", { path: [], body, signal });
  }

  /** The server's metrics as Prometheus text, for the operator. */
  async metrics({ signal }: CallOptions = {}): Promise<string> {
    return decode(await this.#transport.bytes("metrics", { path: [], signal }));
  }

  health({ signal }: CallOptions = {}): Promise<Health> {
    return this.#transport.call("health", { path: [], signal });
  }

  /** Closes the connections that are kept between calls. They never keep a program from ending. */
  close(): void {
    this.#transport.platform.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
