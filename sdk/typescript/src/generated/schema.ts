// Generated from docs/openapi.json by `npm run generate`. Do not edit.

/** Has a plan, and projects that share its limits. */
export interface Account {
  name: string;
  plan: string;
  /** How many instances of its projects are starting or running. */
  running_instances: number;
}

/** One page of accounts. */
export interface AccountList {
  accounts: Account[];
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
}

/** A key to one project. */
export interface ApiKey {
  created_at: string;
  id: ApiKeyId;
  /** What to send as `Authorization: Bearer KEY`. Only the answer that made it has this. */
  key?: string | null;
  name?: string | null;
  project: ProjectId;
}

/** An API key's id: `key-` and 20 characters of `a-z0-9`. */
export type ApiKeyId = string;

/** One page of keys. */
export interface ApiKeyList {
  keys: ApiKey[];
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
}

/**
 * An image that is run as a service. Its settings are those of `version` or, while it has none, of
 * `latest`.
 */
export interface App {
  /** Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`. */
  args: string[] | null;
  /** For keyed instances, and the one that has a drive. Default: off. */
  checkpoint: CheckpointRequest | null;
  /** Runs in place of the image's `ENTRYPOINT` and `CMD`. */
  command: CommandLine | null;
  created_at: string;
  /**
   * How long an instance without a key or a drive may go unused before it is deleted. Default and
   * maximum: 3,600,000.
   */
  delete_after_ms: number;
  /** The `name` of the deployment that it belongs to. */
  deployment: string | null;
  /** Gives it exactly one instance, which has this drive. */
  drive: AppDrive | null;
  /** Default: all of the outside is allowed. */
  egress: Egress | null;
  env: Record<string, string>;
  /** Why that version could not be deployed. */
  failure: string | null;
  failure_code: FailureCode | null;
  id: AppId;
  /** An OCI reference, or the name of an imported or built image. A new cube must have one. */
  image: string;
  /** The name of a secret that holds `username:password` for the image's registry. */
  image_pull_secret: string | null;
  instances: InstanceCounts;
  /** Gives each key an instance of its own. */
  keys: Keys | null;
  /** The number of its newest version. */
  latest: number;
  /** Default: 1 vCPU and 256 MiB. */
  limits: LimitsRequest;
  /** Also its name on the project network. */
  name: string;
  /** Where requests to its `url` go. A public cube must have one. */
  port: number | null;
  /** Whether it has a `url`, which anyone may use. Default: true. */
  public: boolean;
  /** Default: it takes connections on `port` or, without one, has run for a second. */
  ready: Ready | null;
  /**
   * Where it runs, with `scale` for each. A request is answered in the region where it arrives, if
   * that is one of these, and else in the first. Default: the control plane's.
   */
  regions: Region[];
  runtime: Runtime;
  scale: Scale;
  /** Variables and the names of their secrets. An instance gets the values current when it is made. */
  secret_env: Record<string, string>;
  /** `deploying` while any deploy or rollback is, then `ready` if a version is serving. */
  status: DeployStatus;
  stop: StopRequest;
  /** Null unless it is public. */
  url: string | null;
  /** Default: the image's `USER`. */
  user: string | null;
  /** The number of the version that is serving. */
  version: number | null;
  /** Default: the image's `WORKDIR`. */
  workdir: string | null;
}

/**
 * A cube's drive. If the project has none of this name, it is made, and starts with what the image
 * has at `path`.
 */
export interface AppDrive {
  /** The same. Default: `async`. */
  durability?: Durability | null;
  name: string;
  path: string;
  /** Of a drive that has to be made. Default: 10 GiB. */
  size_bytes?: number | null;
}

/** A cube's id: `app-` and 20 characters of `a-z0-9`. */
export type AppId = string;

/** One page of cubes. */
export interface AppList {
  apps: App[];
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
}

/** One line of a cube's log. */
export interface AppLog {
  at: string;
  /** Later lines have greater ids. It serves as a `cursor`. */
  id: string;
  instance?: SandboxId | null;
  request?: LoggedRequest | null;
  source: LogSource;
  /** Without its line end, and cut at 8 KiB. For a request, the same as `request` in words. */
  text: string;
  version?: number | null;
}

/** One page of a cube's log. */
export interface AppLogList {
  logs: AppLog[];
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
}

/** What a cube has done since the server started. */
export interface AppMetrics {
  /** Those of them with a status of 500 or more. */
  errors: number;
  /** Those that instances have now, upgraded connections among them. */
  in_flight: number;
  instances: InstanceCounts;
  /** Of the last 1,024 requests. Null until there is one. */
  latency_ms?: Latencies | null;
  /** Those minutes of the last hour that had requests, oldest first. */
  minutes: AppMinute[];
  queued: number;
  /** Those that have been answered, by the cube or with an error of Glac's. */
  requests: number;
  since: string;
  /** Those that waited for an instance to start or wake. */
  wakes: number;
}

/** The requests of the minute that begins `at`. */
export interface AppMinute {
  at: string;
  errors: number;
  requests: number;
}

/** One deploy of a cube. Its settings never change. */
export interface AppVersion {
  app: AppId;
  /** Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`. */
  args: string[] | null;
  /** For keyed instances, and the one that has a drive. Default: off. */
  checkpoint: CheckpointRequest | null;
  /** Runs in place of the image's `ENTRYPOINT` and `CMD`. */
  command: CommandLine | null;
  created_at: string;
  /**
   * How long an instance without a key or a drive may go unused before it is deleted. Default and
   * maximum: 3,600,000.
   */
  delete_after_ms: number;
  /** Gives it exactly one instance, which has this drive. */
  drive: AppDrive | null;
  /** Default: all of the outside is allowed. */
  egress: Egress | null;
  env: Record<string, string>;
  /** Why it is `failed`. */
  failure: string | null;
  failure_code: FailureCode | null;
  /** An OCI reference, or the name of an imported or built image. A new cube must have one. */
  image: string;
  /** The image that it keeps to wherever the tag moves, once that is known. */
  image_digest: string | null;
  /** The name of a secret that holds `username:password` for the image's registry. */
  image_pull_secret: string | null;
  /** Gives each key an instance of its own. */
  keys: Keys | null;
  /** Default: 1 vCPU and 256 MiB. */
  limits: LimitsRequest;
  /** Counts from 1. */
  number: number;
  /** Where requests to its `url` go. A public cube must have one. */
  port: number | null;
  /** How far it has come, while it is `deploying`. */
  progress: Progress | null;
  /** Whether it has a `url`, which anyone may use. Default: true. */
  public: boolean;
  /** Default: it takes connections on `port` or, without one, has run for a second. */
  ready: Ready | null;
  /**
   * Where it runs, with `scale` for each. A request is answered in the region where it arrives, if
   * that is one of these, and else in the first. Default: the control plane's.
   */
  regions: Region[];
  runtime: Runtime;
  scale: Scale;
  /** Variables and the names of their secrets. An instance gets the values current when it is made. */
  secret_env: Record<string, string>;
  /** Whether it is the one that gets the cube's requests. */
  serving: boolean;
  status: DeployStatus;
  stop: StopRequest;
  /** Default: the image's `USER`. */
  user: string | null;
  /** Default: the image's `WORKDIR`. */
  workdir: string | null;
}

/** One page of a cube's versions. */
export interface AppVersionList {
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
  versions: AppVersion[];
}

/** A build that is only there to be copied from. */
export interface BuildStage {
  image: string;
  name: string;
  steps?: Step[];
}

/** Why a sandbox slept, woke or stopped. New causes may be added. */
export type Cause =
  | "call"
  | "timer"
  | "packet"
  | "input"
  | "idle"
  | "plan"
  | "spend_cap"
  | "suspension"
  | "no_capacity"
  | "restart"
  | "guest"
  | "failed_save"
  | "drain"
  | "recovery"
  | "unknown"
  | (string & {});

/** How a sandbox's checkpoints stand. */
export interface Checkpoint {
  /** How much of its running would be lost with its host. Null until there is one. */
  behind_seconds?: number | null;
  /** Why the last could not be taken or stored. */
  error?: string | null;
  every_seconds: number;
  /** The instant of the newest that is wholly stored. */
  last_at?: string | null;
  /** What that one holds beyond the sandbox's template and drives, before compression. */
  stored_bytes: number;
}

/** Turns checkpoints on. */
export interface CheckpointRequest {
  /** From 1 to 600. Default: 10. */
  every_seconds?: number | null;
}

/** A set of variables, with a kernel of its own. */
export interface CodeContext {
  /** Whether code is running in it. */
  busy: boolean;
  /** Its kernel's working folder, if it has a kernel. */
  cwd?: string | null;
  /** How many runs its kernel has had. */
  execution_count: number;
  name: string;
}

/** One page of contexts. */
export interface CodeContextList {
  contexts: CodeContext[];
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
}

/** How some code ended. */
export interface CodeEnd {
  /** The exception that ended it. */
  error?: CodeError | null;
  /** Its number among its kernel's runs, from 1. */
  execution_count?: number | null;
  /**
   * Whether the context's kernel has died, during this run or since the one before, and so its
   * variables are gone.
   */
  restarted: boolean;
  /** Whether it was interrupted at `timeout_ms`. */
  timed_out: boolean;
  /** Whether the end of the output is missing. The first 12 MiB or 10,000 results are kept. */
  truncated: boolean;
}

/** An exception. */
export interface CodeError {
  /** Its class, or `KernelDied`. */
  name: string;
  traceback: string;
  value: string;
}

/** One line of a streamed answer. */
export type CodeLine =
  | {
      stdout: string;
    }
  | {
      stderr: string;
    }
  | {
      result: RichResult;
    }
  | {
      /** The last line, once the code has ended. */
      end: CodeEnd;
    }
  | {
      /** The last line, if the run was lost. */
      error: ErrorInfo;
    };

/** Python to run, as a notebook's cell. */
export interface CodeRequest {
  code: string;
  /** The name of the set of variables to run it in, which is made at first use. Default: `default`. */
  context?: string | null;
  /** The context's working folder, from this run on. */
  cwd?: string | null;
  /** Variables on top of the image's and the sandbox's, for this run. */
  env?: Record<string, string>;
  /** Interrupt the code once it has run for this long. Default: never. */
  timeout_ms?: number | null;
}

/** All that came of some code. */
export type CodeResult = {
  /** The exception that ended it. */
  error?: CodeError | null;
  /** Its number among its kernel's runs, from 1. */
  execution_count?: number | null;
  /**
   * Whether the context's kernel has died, during this run or since the one before, and so its
   * variables are gone.
   */
  restarted: boolean;
  /** Whether it was interrupted at `timeout_ms`. */
  timed_out: boolean;
  /** Whether the end of the output is missing. The first 12 MiB or 10,000 results are kept. */
  truncated: boolean;
} & {
  results: RichResult[];
  stderr: string;
  stdout: string;
};

/** A string runs under `sh -c`. A list is a program, looked up on the PATH, and its arguments. */
export type CommandLine = string | string[];

/** A command to start. */
export interface CommandRequest {
  /** Required, except with `tty`, where it defaults to the user's shell. */
  command?: CommandLine | null;
  /** The working folder. Default: the image's `WORKDIR`, else the user's home. */
  cwd?: string | null;
  encoding?: Encoding;
  /** Variables on top of the image's and the sandbox's. */
  env?: Record<string, string>;
  /** Keep the input open after `stdin`, for more to be sent. */
  open_stdin?: boolean;
  /** The command's input, in `encoding`. */
  stdin?: string | null;
  /** Kill the command, and all that it started, after this long. Default: never. */
  timeout_ms?: number | null;
  /** Run it on a terminal of this size. */
  tty?: TtySize | null;
  /** `NAME`, `UID`, `NAME:GROUP` or `UID:GID`. Default: root. */
  user?: string | null;
}

/** Files to add, from one of `content`, `upload` and `from`. */
export interface CopyStep {
  /** The text of one file. */
  content?: string | null;
  /** The name of an earlier stage. */
  from?: string | null;
  mode?: Mode | null;
  /** `USER` or `USER:GROUP`. Default: the owners that they have. */
  owner?: string | null;
  /** What to take from that stage, with wildcards. A folder stands for what is in it. */
  paths?: string[];
  /**
   * The folder that they go into. A single file is given this name instead, unless it ends in
   * `/` or is a folder.
   */
  to: string;
  /** The `digest` of a tar archive that has been uploaded. */
  upload?: string | null;
}

/** An account to make. */
export interface CreateAccount {
  name: string;
  /** Default: `free`. */
  plan?: string | null;
}

/** A key to make. */
export interface CreateApiKey {
  /** Unique among the project's keys. It works wherever the id does. */
  name?: string | null;
}

/** What a new cube is to be. */
export interface CreateApp {
  /** Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`. */
  args?: string[] | null;
  /** For keyed instances, and the one that has a drive. Default: off. */
  checkpoint?: CheckpointRequest | null;
  /** Runs in place of the image's `ENTRYPOINT` and `CMD`. */
  command?: CommandLine | null;
  /**
   * How long an instance without a key or a drive may go unused before it is deleted. Default and
   * maximum: 3,600,000.
   */
  delete_after_ms?: number;
  /** Gives it exactly one instance, which has this drive. */
  drive?: AppDrive | null;
  /** Default: all of the outside is allowed. */
  egress?: Egress | null;
  env?: Record<string, string>;
  /** An OCI reference, or the name of an imported or built image. A new cube must have one. */
  image: string;
  /** The name of a secret that holds `username:password` for the image's registry. */
  image_pull_secret?: string | null;
  /** Gives each key an instance of its own. */
  keys?: Keys | null;
  /** Default: 1 vCPU and 256 MiB. */
  limits?: LimitsRequest;
  /** 1 to 63 of `a-z`, `0-9` and `-`, unique among the project's cubes. */
  name: string;
  /** Where requests to its `url` go. A public cube must have one. */
  port?: number | null;
  /** Whether it has a `url`, which anyone may use. Default: true. */
  public?: boolean;
  /** Default: it takes connections on `port` or, without one, has run for a second. */
  ready?: Ready | null;
  /**
   * Where it runs, with `scale` for each. A request is answered in the region where it arrives, if
   * that is one of these, and else in the first. Default: the control plane's.
   */
  regions?: Region[];
  runtime?: Runtime;
  scale?: Scale;
  /** Variables and the names of their secrets. An instance gets the values current when it is made. */
  secret_env?: Record<string, string>;
  stop?: StopRequest;
  /** Default: the image's `USER`. */
  user?: string | null;
  /** Default: the image's `WORKDIR`. */
  workdir?: string | null;
}

/** Cubes to create or change: all of them, or none. */
export interface CreateDeployment {
  /** From 1 to 64, each with all of its settings. */
  apps: DeploymentApp[];
  /** Marks the cubes as belonging together. A cube that has another, or none, is not taken over. */
  name?: string | null;
}

/** What a new, empty drive is to be. */
export interface CreateDrive {
  durability?: Durability;
  /** Unique among the project's drives. It works wherever the id does. */
  name?: string | null;
  /** Default: the control plane's, or the next that has a host. */
  region?: Region | null;
  /** From 16 MiB to 1 TiB. Default: 10 GiB. Only what is written takes space. */
  size_bytes?: number | null;
}

/** A plan to make. */
export interface CreatePlan {
  /** A multiple of 2 MiB, from 128 MiB to 1 TiB. */
  max_memory_bytes: number;
  /** Default: no limit. */
  max_requests_per_second?: number | null;
  /** 0 keeps all of an account's instances asleep. Default: no limit. */
  max_running_instances?: number | null;
  /** From 1 to 32. */
  max_vcpus: number;
  name: string;
}

/** A project to make. */
export interface CreateProject {
  /** Default: the first account, which is named `default`. */
  account?: string | null;
  /** Unique among all projects. It works wherever the id does. */
  name: string;
}

/** What a new sandbox is to be. Every field is optional. */
export interface CreateSandbox {
  /**
   * Up to 16 ports whose upgraded connections keep it awake, in place of its own CPU use,
   * traffic and timers.
   */
  awake_ports?: number[] | null;
  /** Default, or null: off. */
  checkpoint?: CheckpointRequest | null;
  /** How long such a connection may be silent before it is closed: 1 to 86,400. */
  connection_idle_seconds?: number | null;
  /** How long it may sleep without waking before it is deleted. */
  delete_after_idle_ms?: number | null;
  drives?: DriveMount[];
  /** Default: all of the outside is allowed. */
  egress?: Egress | null;
  /** Variables for commands and the service. With `secret_env`, at most 256 KiB. */
  env?: Record<string, string>;
  /** When to delete it. */
  expires_at?: string | null;
  /** The guest's host name. Default: the id. It cannot be changed. */
  hostname?: string | null;
  /**
   * An OCI reference, by tag or digest, or the name of an imported or built image. Default:
   * `glac/default`, or with `init`, `glac/ubuntu`.
   */
  image?: string | null;
  /** The name of a secret that holds `username:password` for the image's registry. */
  image_pull_secret?: string | null;
  init?: Init | null;
  limits?: LimitsRequest;
  /**
   * Up to 64 labels, with keys of up to 128 bytes and values of up to 4,096. `product` is
   * reserved.
   */
  metadata?: Record<string, string>;
  /** 1 to 63 of `a-z`, `0-9` and `-`, unique in the project. It works wherever the id does. */
  name?: string | null;
  /** Whether it is on its project's private network. It cannot be changed. */
  project_network?: boolean | null;
  /** Whether the links of all its ports are open to anyone. */
  public_links?: boolean | null;
  /** Ports that are open to anyone, through their links and at `ipv6_address`. At most 256. */
  public_ports?: number[] | null;
  /** Default: the service is ready once it has run for a second. */
  ready?: Ready | null;
  /**
   * Where to make it. Default: where its drives and volumes are, else the control plane's region,
   * or the next that has room.
   */
  region?: Region | null;
  runtime?: Runtime;
  /** Variables and the names of their secrets. A command gets the value current when it starts. */
  secret_env?: Record<string, string>;
  /** How long it must be idle to sleep: at least 1, or null for never. Default: 30. */
  sleep_after_seconds?: number | null;
  /** How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000. */
  sleep_hold_max_ms?: number | null;
  /** How much warning of an idle sleep `/run/sbx/awake` gives: 1 to 60,000. Default: none. */
  sleep_notice_ms?: number | null;
  /** The id or name of a snapshot to carry on from, in place of an image. */
  snapshot?: string | null;
  /** The service is the image's own `ENTRYPOINT` and `CMD`, run as its `USER`. */
  start?: boolean;
  /** A service that is running, as root, before the sandbox takes its first call. */
  start_command?: CommandLine | null;
  stop?: StopRequest;
  /** From this time it is saved, whatever it is doing, and nothing wakes it. */
  suspend_at?: string | null;
  /** The id or name of a template to copy, in place of an image. */
  template?: string | null;
  /** With `drives`, at most 8. They are mounted before any command or service runs. */
  volumes?: VolumeMount[];
  /** Default: `owed`. */
  wake_for_timers?: WakeForTimers | null;
}

/** A snapshot to take. */
export interface CreateSnapshot {
  /** Unique among the project's snapshots. It works wherever the id does. */
  name?: string | null;
}

/** A key to let in at the SSH gateway. */
export interface CreateSshKey {
  /** Unique among the project's keys. It works wherever the id does. */
  name?: string | null;
  /** The line in a file such as `id_ed25519.pub`. Ed25519, ECDSA and RSA keys work. */
  public_key: string;
}

/** The fields of a sandbox, and how to build it. `name` is the template's. */
export interface CreateTemplate {
  /**
   * Up to 16 ports whose upgraded connections keep it awake, in place of its own CPU use,
   * traffic and timers.
   */
  awake_ports?: number[] | null;
  /** Default, or null: off. */
  checkpoint?: CheckpointRequest | null;
  /** How long such a connection may be silent before it is closed: 1 to 86,400. */
  connection_idle_seconds?: number | null;
  /** How long it may sleep without waking before it is deleted. */
  delete_after_idle_ms?: number | null;
  /** Default: all of the outside is allowed. */
  egress?: Egress | null;
  /** Variables for commands and the service. With `secret_env`, at most 256 KiB. */
  env?: Record<string, string>;
  /** The guest's host name. Default: the id. It cannot be changed. */
  hostname?: string | null;
  /**
   * An OCI reference, by tag or digest, or the name of an imported or built image. Default:
   * `glac/default`, or with `init`, `glac/ubuntu`.
   */
  image?: string | null;
  /** The name of a secret that holds `username:password` for the image's registry. */
  image_pull_secret?: string | null;
  init?: Init | null;
  limits?: LimitsRequest;
  /**
   * Up to 64 labels, with keys of up to 128 bytes and values of up to 4,096. `product` is
   * reserved.
   */
  metadata?: Record<string, string>;
  /** 1 to 63 of `a-z`, `0-9` and `-`, unique in the project. It works wherever the id does. */
  name?: string | null;
  /** Runs every step anew. */
  no_cache?: boolean;
  /** Whether it is on its project's private network. It cannot be changed. */
  project_network?: boolean | null;
  /** Ports that are open to anyone, through their links and at `ipv6_address`. At most 256. */
  public_ports?: number[] | null;
  /** Default: the service is ready once it has run for a second. */
  ready?: Ready | null;
  /**
   * It gets `name` only once it is ready, and the template that has it then is deleted. If
   * its steps and settings are that one's, the answer is that one.
   */
  replace?: boolean;
  runtime?: Runtime;
  /** Variables and the names of their secrets. A command gets the value current when it starts. */
  secret_env?: Record<string, string>;
  /** How long it must be idle to sleep: at least 1, or null for never. Default: 30. */
  sleep_after_seconds?: number | null;
  /** How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000. */
  sleep_hold_max_ms?: number | null;
  /** How much warning of an idle sleep `/run/sbx/awake` gives: 1 to 60,000. Default: none. */
  sleep_notice_ms?: number | null;
  /** Other builds, for `copy` steps to take files from. With `steps`, at most 1,000 steps. */
  stages?: BuildStage[];
  /** The service is the image's own `ENTRYPOINT` and `CMD`, run as its `USER`. */
  start?: boolean;
  /** A service that is running, as root, before the sandbox takes its first call. */
  start_command?: CommandLine | null;
  /**
   * What to do to `image`, which may be `scratch`. The result is kept as an image too, under
   * `name`.
   */
  steps?: Step[] | null;
  stop?: StopRequest;
  /** Default: `owed`. */
  wake_for_timers?: WakeForTimers | null;
}

/** A token to make. */
export interface CreateToken {
  /** Default: an hour. At most a year. */
  expires_in_seconds?: number | null;
  scopes: Scope[];
}

/** The settings to change. Null restores a default. `scale`, `limits` and `stop` are changed field by field, and any other is replaced whole. */
export interface CreateVersion {
  /** Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`. */
  args?: string[] | null;
  /** For keyed instances, and the one that has a drive. Default: off. */
  checkpoint?: CheckpointRequest | null;
  /** Runs in place of the image's `ENTRYPOINT` and `CMD`. */
  command?: CommandLine | null;
  /**
   * How long an instance without a key or a drive may go unused before it is deleted. Default and
   * maximum: 3,600,000.
   */
  delete_after_ms?: number;
  /** Gives it exactly one instance, which has this drive. */
  drive?: AppDrive | null;
  /** Default: all of the outside is allowed. */
  egress?: Egress | null;
  env?: Record<string, string>;
  /** An OCI reference, or the name of an imported or built image. A new cube must have one. */
  image?: string;
  /** The name of a secret that holds `username:password` for the image's registry. */
  image_pull_secret?: string | null;
  /** Gives each key an instance of its own. */
  keys?: Keys | null;
  /** Default: 1 vCPU and 256 MiB. */
  limits?: LimitsRequest;
  /** Where requests to its `url` go. A public cube must have one. */
  port?: number | null;
  /** Whether it has a `url`, which anyone may use. Default: true. */
  public?: boolean;
  /** Default: it takes connections on `port` or, without one, has run for a second. */
  ready?: Ready | null;
  /**
   * Where it runs, with `scale` for each. A request is answered in the region where it arrives, if
   * that is one of these, and else in the first. Default: the control plane's.
   */
  regions?: Region[];
  runtime?: Runtime;
  scale?: Scale;
  /** Variables and the names of their secrets. An instance gets the values current when it is made. */
  secret_env?: Record<string, string>;
  stop?: StopRequest;
  /** Default: the image's `USER`. */
  user?: string | null;
  /** Default: the image's `WORKDIR`. */
  workdir?: string | null;
}

/** How a deploy stands. */
export type DeployStatus = "deploying" | "ready" | "failed" | (string & {});

/** What a deployment does to one cube. */
export interface DeployedApp {
  /** False if that version was serving already, with the same settings and image. */
  changed: boolean;
  id: AppId;
  name: string;
  version: number;
}

/** How a deployment stands. It is kept for a week. */
export interface Deployment {
  apps: DeployedApp[];
  created_at: string;
  /** Which cube failed, and why. Every cube is then as it was before. */
  failure?: string | null;
  failure_code?: FailureCode | null;
  id: DeploymentId;
  name?: string | null;
  status: DeployStatus;
}

/** One cube of a deployment. */
export interface DeploymentApp {
  /** Given to the image's `ENTRYPOINT`, or to a `command` that is a list, in place of `CMD`. */
  args?: string[] | null;
  /** For keyed instances, and the one that has a drive. Default: off. */
  checkpoint?: CheckpointRequest | null;
  /** Runs in place of the image's `ENTRYPOINT` and `CMD`. */
  command?: CommandLine | null;
  /**
   * How long an instance without a key or a drive may go unused before it is deleted. Default and
   * maximum: 3,600,000.
   */
  delete_after_ms?: number;
  /** The names of others in the deployment that must be ready before it is started. */
  depends_on?: string[];
  /** Gives it exactly one instance, which has this drive. */
  drive?: AppDrive | null;
  /** Default: all of the outside is allowed. */
  egress?: Egress | null;
  env?: Record<string, string>;
  /** An OCI reference, or the name of an imported or built image. A new cube must have one. */
  image: string;
  /** The name of a secret that holds `username:password` for the image's registry. */
  image_pull_secret?: string | null;
  /** Gives each key an instance of its own. */
  keys?: Keys | null;
  /** Default: 1 vCPU and 256 MiB. */
  limits?: LimitsRequest;
  /** 1 to 63 of `a-z`, `0-9` and `-`, unique among the project's cubes. */
  name: string;
  /** Where requests to its `url` go. A public cube must have one. */
  port?: number | null;
  /** Whether it has a `url`, which anyone may use. Default: true. */
  public?: boolean;
  /** Default: it takes connections on `port` or, without one, has run for a second. */
  ready?: Ready | null;
  /**
   * Where it runs, with `scale` for each. A request is answered in the region where it arrives, if
   * that is one of these, and else in the first. Default: the control plane's.
   */
  regions?: Region[];
  runtime?: Runtime;
  scale?: Scale;
  /** Variables and the names of their secrets. An instance gets the values current when it is made. */
  secret_env?: Record<string, string>;
  stop?: StopRequest;
  /** Default: the image's `USER`. */
  user?: string | null;
  /** Default: the image's `WORKDIR`. */
  workdir?: string | null;
}

/** A deployment's id: `dep-` and 20 characters of `a-z0-9`. */
export type DeploymentId = string;

/** A disk that is copied to the object store as it is written. */
export interface Drive {
  /** The age of its oldest write that is not in the object store yet. */
  behind_seconds: number;
  created_at: string;
  durability: Durability;
  /** Why it is not being copied, or why a read of it has failed. */
  error?: string | null;
  /** The drive that it is a fork of, which may have been deleted since. */
  forked_from?: DriveId | null;
  id: DriveId;
  name?: string | null;
  region: Region;
  /** The sandbox that may write to it. */
  sandbox?: SandboxId | null;
  size_bytes: number;
  /** How much of it is stored, before compression and sharing. */
  stored_bytes: number;
}

/** A drive's id: `drv-` and 20 characters of `a-z0-9`. */
export type DriveId = string;

/** One page of drives. */
export interface DriveList {
  drives: Drive[];
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
}

/** A drive for a sandbox to mount. */
export interface DriveMount {
  /** The drive's name or id. */
  name: string;
  /** An absolute path, which is made if it is missing. */
  path: string;
  /**
   * The sandbox sees the drive as it was when the sandbox last booted. Any number may, beside its
   * one writer.
   */
  read_only?: boolean;
}

/**
 * What a drive holds after its host is lost: with `async` a consistent state that is a few seconds
 * old, and with `sync` everything for which `fsync` has returned.
 */
export type Durability = "async" | "sync" | (string & {});

/** Where a sandbox may connect to. Private ranges and the host are closed whatever this says. */
export interface Egress {
  /** Addresses, CIDR ranges, domains and `*.domain`, each with an optional `:port`. */
  allow?: string[];
  /** For what no entry names. It may be left out, and is then `allow`, if `allow` is empty. */
  default?: EgressDefault | null;
  /** The same. These win over `allow`. */
  deny?: string[];
}

/** What becomes of a connection that no entry names. */
export type EgressDefault = "allow" | "deny" | (string & {});

/**
 * How `stdin`, `stdout` and `stderr` are written in JSON. With `utf-8`, the default, bytes that are
 * not UTF-8 become U+FFFD.
 */
export type Encoding = "utf-8" | "base64";

/** A file's description. Bytes of a name that are not UTF-8 appear as U+FFFD. */
export interface Entry {
  /** A name, or the number where there is none. */
  group: string;
  mode: Mode;
  modified_at: string;
  name: string;
  /** A name, or the number where there is none. */
  owner: string;
  /** The absolute path. */
  path: string;
  size_bytes: number;
  /** What a symlink points to. */
  target?: string | null;
  type: EntryKind;
}

/** What kind of thing a path is. Devices, pipes and sockets are `other`. */
export type EntryKind = "file" | "directory" | "symlink" | "other" | (string & {});

/** All that a folder holds. */
export interface EntryList {
  entries: Entry[];
}

/** Why a call failed. */
export interface ErrorInfo {
  code: ErrorCode;
  /** The field at fault, as a dotted path such as `limits.vcpus`. */
  field?: string | null;
  /** The cause and the remedy, for people. */
  message: string;
  /** Whether the same call may succeed if it is sent again later. */
  retryable: boolean;
}

/** The body of every answer that reports a failure. */
export interface ErrorBody {
  error: ErrorInfo;
}

/** The kind of a failure, for programs. New codes may be added. */
export type ErrorCode =
  | "invalid_json"
  | "invalid_field"
  | "invalid_start"
  | "invalid_image"
  | "reserved_metadata"
  | "unauthorized"
  | "forbidden"
  | "permission_denied"
  | "plan_size_exceeded"
  | "plan_limit_reached"
  | "spend_cap_reached"
  | "not_found"
  | "method_not_allowed"
  | "name_taken"
  | "in_use"
  | "command_lost"
  | "command_ended"
  | "sandbox_failed"
  | "suspended"
  | "deploy_failed"
  | "drive_in_use"
  | "checkpoints_unavailable"
  | "moved"
  | "too_large"
  | "range_not_satisfiable"
  | "rate_limited"
  | "internal"
  | "port_closed"
  | "image_pull_failed"
  | "no_capacity"
  | "node_unavailable"
  | "fenced"
  | "standby"
  | "disk_full"
  | "unknown"
  | (string & {});

/** Something that happened. */
export interface SandboxEvent {
  at: string;
  data: EventData;
  /** A cursor for `after`. A later event's sorts after it. */
  id: string;
  sandbox: SandboxId;
  /**
   * `sandbox.` and then `created`, `started`, `slept`, `saved`, `woke`, `stopped`,
   * `memory_lost`, `restored`, `moved`, `failed` or `deleted`. New types may be added.
   */
  type: string;
}

/** Those details that an event's type has. */
export interface EventData {
  cause?: Cause | null;
  /** How long a wake took. */
  duration_ms?: number | null;
  failure_code?: FailureCode | null;
  /** The host that it has left. */
  from?: string | null;
  /** A new sandbox's image. */
  image?: string | null;
  /** A new sandbox's name. */
  name?: string | null;
  /** Why its saved memory could not be loaded. Or why it moved: `host_lost`, `host_stopped` or `drain`. */
  reason?: string | null;
  /** The instant that it carries on from. */
  state_at?: string | null;
  /** The tier that it went to, or woke from. */
  tier?: SleepTier | null;
  /** The host that it has come to. */
  to?: string | null;
  /** Whether it moved, or came back from its host's loss or reboot, with its processes. */
  with_processes?: boolean | null;
}

/** One page of events. */
export interface EventList {
  events: SandboxEvent[];
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
}

/** A command that has been started. */
export interface Exec {
  /** Null for the user's shell. */
  command?: CommandLine | null;
  /** How long it ran, once it has exited. */
  duration_ms?: number | null;
  /** Once it has exited: the exit code, or 128 plus the number of the signal that ended it. */
  exit_code?: number | null;
  id: ExecId;
  /** How much it has written to both streams, which is the position of its next byte. */
  output_bytes: number;
  /** The id of its process in the guest. */
  pid?: number | null;
  /** Whether it is the sandbox's service. */
  service?: boolean;
  /** The number of the signal that ended it. */
  signal?: number | null;
  started_at: string;
  status: ExecStatus;
  timed_out: boolean;
  /** The size of its terminal, if it has one. */
  tty?: TtySize | null;
}

/** A command's id: `exe-` and 20 characters of `a-z0-9`. */
export type ExecId = string;

/** One page of commands. */
export interface ExecList {
  execs: Exec[];
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
}

/** Where a command is in its life. It is `lost` if its guest stopped while it ran. */
export type ExecStatus = "running" | "exited" | "lost" | (string & {});

/** How a command ended. */
export interface Exit {
  /** The exit code, or 128 plus the number of the signal that ended it. */
  exit_code: number;
  /** The number of the signal that ended it. */
  signal?: number | null;
  timed_out: boolean;
}

/** Why a sandbox did not start, for programs. New codes may be added. */
export type FailureCode =
  | "invalid_image"
  | "image_pull_failed"
  | "start_failed"
  | "ready_timeout"
  | "boot_failed"
  | "step_failed"
  | "unknown"
  | (string & {});

/** A change in a folder that is watched. */
export interface FileEvent {
  /** Absolute. */
  path: string;
  type: FileEventKind;
}

/** A move is `moved_away` at the old path and `created` at the new. `overflow` says that some were missed. */
export type FileEventKind =
  "created" | "written" | "deleted" | "moved_away" | "attributes" | "overflow" | (string & {});

/** Copies to make of a sandbox. */
export interface Fork {
  /** From 1 to 100. Default: 1. */
  count?: number | null;
}

/** A copy to make of a drive. */
export interface ForkDrive {
  /** Default: the original's. */
  durability?: Durability | null;
  /** The copy's name. */
  name?: string | null;
}

/** The sandboxes that a fork made. */
export interface Forks {
  sandboxes: SandboxInfo[];
}

export interface Health {
  /** Always `ok`. */
  status: string;
  /** The server's version. */
  version: string;
}

/** A machine that runs instances. Its figures are as of its last report. */
export interface Host {
  cores: number;
  disk_available_bytes: number;
  disk_total_bytes: number;
  /** When it last renewed its lease with this control plane. */
  last_seen_at?: string | null;
  memory_available_bytes: number;
  /** The most that it lets that come to. */
  memory_capacity_bytes: number;
  /** The sizes of its running instances, added up. */
  memory_reserved_bytes: number;
  memory_total_bytes: number;
  name: string;
  /** Where it copies to. Without one, its sandboxes cannot leave it. */
  object_store?: string | null;
  region: Region;
  /** Those that are starting or running. */
  running_instances: number;
  /** All that are placed on it, sleeping ones too. */
  sandboxes: number;
  status: HostStatus;
  /** The VMM, its release, the accelerator and the CPU. Saved memory needs the same. */
  vmm: string;
}

/** One page of hosts. */
export interface HostList {
  hosts: Host[];
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
}

/** How a host stands with the control plane. New statuses may be added. */
export type HostStatus =
  "ready" | "draining" | "unreachable" | "lost" | "stopped" | "unknown" | (string & {});

/** An image that the server holds. */
export interface ImageInfo {
  config?: ImageSettings;
  /** When it came to this server. */
  created_at: string;
  /** The digest of its manifest. */
  digest: string;
  /** What to give as a sandbox's `image`. */
  name: string;
  size_bytes: number;
  source: ImageSource;
}

/** One page of images. */
export interface ImageList {
  images: ImageInfo[];
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
}

/** How an image asks for its programs to be run. */
export interface ImageSettings {
  cmd: string[];
  entrypoint: string[];
  env: Record<string, string>;
  /** Such as `80/tcp`. They are a note for people, and open nothing. */
  exposed_ports: string[];
  labels: Record<string, string>;
  /** Its `ONBUILD` instructions. */
  on_build: string[];
  /** What a Dockerfile that builds on it runs lines with. */
  shell: string[];
  stop_signal?: string | null;
  user?: string | null;
  workdir?: string | null;
}

/** Where an image came from: with Glac, from a registry, from an archive, or from a template's steps. */
export type ImageSource = "platform" | "pulled" | "imported" | "built" | (string & {});

/** The image's own first process, which makes the sandbox a server rather than a container. */
export type Init = "systemd" | (string & {});

/** A cube's instances, of all its versions. */
export interface InstanceCounts {
  running: number;
  sleeping: number;
  starting: number;
}

/** Where a request has its key, of up to 256 bytes: in `header`, or in `path_segment`. */
export interface Keys {
  /** How long an instance may sleep before it is deleted. Default: for ever. */
  delete_after_idle_ms?: number | null;
  header?: string | null;
  /** How many keys may have instances, up to 100,000. Default: 10,000. */
  max?: number | null;
  /** Counted from 1. */
  path_segment?: number | null;
}

/** A signal for a command's process group. */
export interface KillRequest {
  /** Default: SIGTERM. */
  signal?: Signal;
}

/** Percentiles of the time until the head of an answer. */
export interface Latencies {
  p50: number;
  p95: number;
  p99: number;
}

/** The size of a sandbox. */
export interface Limits {
  /** The size of the root disk. */
  disk_bytes: number;
  memory_bytes: number;
  vcpus: number;
}

/** The size of a new sandbox. What is absent is the host's base size. */
export interface LimitsRequest {
  /** The size of the root disk, from 8 GiB to 1 TiB. Default: 8 GiB. */
  disk_bytes?: number | null;
  /** A multiple of 2 MiB, and at least 128 MiB. */
  memory_bytes?: number | null;
  vcpus?: number | null;
}

/** Who wrote a line. `platform` tells of deploys and crashes. */
export type LogSource = "stdout" | "stderr" | "request" | "platform" | (string & {});

/** A request that has been answered. */
export interface LoggedRequest {
  /** Until the head of the answer. */
  duration_ms: number;
  method: string;
  /** Without the query, which may hold secrets. */
  path: string;
  status: number;
  /** The part of that for which it waited for an instance to start or wake, if it did. */
  wake_ms?: number | null;
}

/** A folder to make, with those above it. The fields may come in the query or in the body. */
export interface MakeDir {
  /** In octal. Default: 0755. */
  mode?: Mode | null;
  /** A relative path starts in the folder where commands start. */
  path: string;
  /** Whose rights to use. Default: root. */
  user?: string | null;
}

/** A symlink to make. It replaces anything but a folder. */
export interface MakeSymlink {
  /** What it points to, which need not exist. */
  target: string;
}

/** Permission bits, with setuid, setgid and sticky, as an octal string such as `0644`. */
export type Mode = string;

/** A drive that a sandbox has. */
export interface MountedDrive {
  /** Null if it is a copy that came with a fork or a snapshot, and goes with the sandbox. */
  id?: DriveId | null;
  name: string;
  path: string;
  read_only: boolean;
}

/** A volume that a sandbox has. */
export interface MountedVolume {
  copy: boolean;
  /** Null if it is a copy that came with a fork or a snapshot, and goes with the sandbox. */
  id?: VolumeId | null;
  name: string;
  path: string;
  size_bytes: number;
}

/** A file or folder to rename. */
export interface MoveFile {
  from: string;
  /** The new path. The folders above it are made. */
  to: string;
}

/** One line of a command's output. */
export type OutputLine =
  | {
      /** In base64. */
      data: string;
      /** The position of the first of them. */
      offset: number;
      stream: Stream;
    }
  | {
      dropped: number;
      offset: number;
    }
  | {
      exit: Exit;
    }
  | {
      error: ErrorInfo;
    };

/** What an account may use. */
export interface Plan {
  /** Of one instance. */
  max_memory_bytes: number;
  /** Calls to the API, over all the account's projects. Null: no limit. */
  max_requests_per_second?: number | null;
  /** Starting or running at once, over all the account's projects. Null: no limit. */
  max_running_instances?: number | null;
  /** Of one instance. */
  max_vcpus: number;
  name: string;
}

/** One page of plans. */
export interface PlanList {
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
  plans: Plan[];
}

/** Where a port of a sandbox is served. */
export interface PortLink {
  /** Whether it needs no key or token. */
  public: boolean;
  url: string;
}

/** The operator's prices. */
export interface Prices {
  /** For an hour of CPU time. */
  cpu_hour_usd: number;
  memory_gib_hour_usd: number;
  state_gb_month_usd: number;
}

/** How far a start or a pull has come. */
export interface Progress {
  done_bytes: number;
  stage: Stage;
  /** 0 where the stage has no known size. */
  total_bytes: number;
}

/** What sandboxes, images, secrets and keys belong to. */
export interface Project {
  account: string;
  created_at: string;
  /** How long a sandbox that has no `delete_after_idle_ms` may sleep before it is deleted. */
  delete_after_idle_days?: number | null;
  id: ProjectId;
  name: string;
  /** Its account's plan. */
  plan: string;
  /** Once `spent_usd` reaches this, its sandboxes are put to sleep and stay so. */
  spend_cap_usd?: number | null;
  /** What it has cost in this calendar month, in UTC. */
  spent_usd: number;
}

/** A project's id: `prj-` and 20 characters of `a-z0-9`. */
export type ProjectId = string;

/** One page of projects. */
export interface ProjectList {
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
  projects: Project[];
}

/** An image to fetch from its registry. */
export interface PullImage {
  /** An OCI reference, by tag or digest. */
  image: string;
  /** The name of a secret that holds `username:password` for the registry. */
  image_pull_secret?: string | null;
}

/** One line of a pull's answer: any number of `progress`, then `image` or `error`. */
export type PullLine =
  | {
      progress: Progress;
    }
  | {
      image: ImageInfo;
    }
  | {
      error: ErrorInfo;
    };

/** A secret's new value. */
export interface PutSecret {
  /** At most 64 KiB. For `image_pull_secret`, `username:password`. */
  value: string;
}

/** How to tell that a service is ready: by `port`, by `port` and `path`, or by `command`. */
export interface Ready {
  /** This command, run with the service's user and variables, exits with 0. */
  command?: CommandLine | null;
  /** It answers an HTTP GET of this path, on `port`, with a status below 400. */
  path?: string | null;
  /** It takes TCP connections on this port of the guest's loopback. */
  port?: number | null;
  /** How long it may take. Default: 120,000; at most 3,600,000. */
  timeout_ms?: number | null;
}

/** A group of hosts that share an object store. */
export type Region = "na" | "eu" | "ap" | (string & {});

/** Something that code has shown, such as a plot or a table. */
export interface RichResult {
  /** Its forms, by media type, as in Jupyter. `image/png` and `image/jpeg` are in base64. */
  data: Record<string, unknown>;
  /** Whether it is the value of the code's last expression. */
  main: boolean;
}

/** Which version to return to. */
export interface Rollback {
  /** Default: the newest that is `ready` and older than the one that is serving. */
  version?: number | null;
}

/** A command, and the sandbox that lives only to run it. */
export interface RunOnce {
  /** Required, except with `tty`, where it defaults to the user's shell. */
  command?: CommandLine | null;
  /** The working folder. Default: the image's `WORKDIR`, else the user's home. */
  cwd?: string | null;
  /** How long it may sleep without waking before it is deleted. */
  delete_after_idle_ms?: number | null;
  drives?: DriveMount[];
  /** Default: all of the outside is allowed. */
  egress?: Egress | null;
  encoding?: Encoding;
  /** Variables for commands and the service. With `secret_env`, at most 256 KiB. */
  env?: Record<string, string>;
  /** When to delete it. */
  expires_at?: string | null;
  /** The guest's host name. Default: the id. It cannot be changed. */
  hostname?: string | null;
  /**
   * An OCI reference, by tag or digest, or the name of an imported or built image. Default:
   * `glac/default`, or with `init`, `glac/ubuntu`.
   */
  image?: string | null;
  /** The name of a secret that holds `username:password` for the image's registry. */
  image_pull_secret?: string | null;
  init?: Init | null;
  limits?: LimitsRequest;
  /**
   * Up to 64 labels, with keys of up to 128 bytes and values of up to 4,096. `product` is
   * reserved.
   */
  metadata?: Record<string, string>;
  /** 1 to 63 of `a-z`, `0-9` and `-`, unique in the project. It works wherever the id does. */
  name?: string | null;
  /** Keep the input open after `stdin`, for more to be sent. */
  open_stdin?: boolean;
  /** Whether it is on its project's private network. It cannot be changed. */
  project_network?: boolean | null;
  /** Whether the links of all its ports are open to anyone. */
  public_links?: boolean | null;
  /** Ports that are open to anyone, through their links and at `ipv6_address`. At most 256. */
  public_ports?: number[] | null;
  /** Default: the service is ready once it has run for a second. */
  ready?: Ready | null;
  /**
   * Where to make it. Default: where its drives and volumes are, else the control plane's region,
   * or the next that has room.
   */
  region?: Region | null;
  runtime?: Runtime;
  /** Variables and the names of their secrets. A command gets the value current when it starts. */
  secret_env?: Record<string, string>;
  /** How long it must be idle to sleep: at least 1, or null for never. Default: 30. */
  sleep_after_seconds?: number | null;
  /** How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000. */
  sleep_hold_max_ms?: number | null;
  /** How much warning of an idle sleep `/run/sbx/awake` gives: 1 to 60,000. Default: none. */
  sleep_notice_ms?: number | null;
  /** The id or name of a snapshot to carry on from, in place of an image. */
  snapshot?: string | null;
  /** The service is the image's own `ENTRYPOINT` and `CMD`, run as its `USER`. */
  start?: boolean;
  /** A service that is running, as root, before the sandbox takes its first call. */
  start_command?: CommandLine | null;
  /** The command's input, in `encoding`. */
  stdin?: string | null;
  stop?: StopRequest;
  /** From this time it is saved, whatever it is doing, and nothing wakes it. */
  suspend_at?: string | null;
  /** The id or name of a template to copy, in place of an image. */
  template?: string | null;
  /** Kill the command, and all that it started, after this long. Default: never. */
  timeout_ms?: number | null;
  /** Run it on a terminal of this size. */
  tty?: TtySize | null;
  /** `NAME`, `UID`, `NAME:GROUP` or `UID:GID`. Default: root. */
  user?: string | null;
  /** With `drives`, at most 8. They are mounted before any command or service runs. */
  volumes?: VolumeMount[];
  /** Default: `owed`. */
  wake_for_timers?: WakeForTimers | null;
}

/** A command that has ended, with its output. */
export interface RunResult {
  duration_ms: number;
  /** The exit code, or 128 plus the number of the signal that ended it. */
  exit_code: number;
  id: ExecId;
  /** The number of the signal that ended it. */
  signal?: number | null;
  /** In the request's `encoding`. */
  stderr: string;
  /** In the request's `encoding`. */
  stdout: string;
  timed_out: boolean;
  /** Whether the start of the output is missing. The last 16 MiB are kept. */
  truncated: boolean;
}

/** Settings of the guest, as in Docker. */
export interface Runtime {
  /** The IP addresses of name servers. */
  dns?: string[];
  /** The size of `/dev/shm`. */
  shm_size_bytes?: number | null;
  /** Kernel settings, by names such as `net.core.somaxconn`. */
  sysctls?: Record<string, string>;
  /**
   * Mount points and their options, such as `size=64m,exec`. A list of `PATH[:OPTIONS]` is also
   * taken.
   */
  tmpfs?: Record<string, string>;
  /**
   * Limits for each command, by names such as `nofile`. One number sets both the soft and the
   * hard limit. A list of `{name, soft, hard}` is also taken. `nofile` is at most 524,288.
   */
  ulimits?: Record<string, Ulimit>;
}

/** What a sandbox takes of its host. */
export interface Sample {
  at: string;
  /** Of one core, since the sample before. */
  cpu_percent: number;
  /** What it has written to its disk, on top of what it was made from. */
  disk_bytes: number;
  /** The host's memory that it shares with no other sandbox. */
  memory_bytes: number;
}

/** A microVM that is addressed by its id or name. */
export interface SandboxInfo {
  /** What keeps it from sleeping, in words, when it is `running`. */
  awake_because?: string | null;
  /** How many upgraded connections its `awake_ports` have. */
  awake_connections: number;
  awake_ports?: number[];
  /** Null: checkpoints are off. */
  checkpoint?: Checkpoint | null;
  connection_idle_seconds?: number | null;
  created_at: string;
  delete_after_idle_ms?: number | null;
  drives?: MountedDrive[];
  egress?: Egress;
  env: Record<string, string>;
  /** When it is deleted. */
  expires_at?: string | null;
  /** Why it did not start, when it is `failed`. */
  failure?: string | null;
  failure_code?: FailureCode | null;
  /** The sandbox that it is a fork of, which may have been deleted since. */
  forked_from?: SandboxId | null;
  /** The name of its host. */
  host: string;
  hostname: string;
  id: SandboxId;
  /** The image that it was made from. */
  image: string;
  /** The digest of the image's manifest, once it is known. */
  image_digest?: string | null;
  image_pull_secret?: string | null;
  init?: Init | null;
  /** Where its public ports take TCP connections. */
  ipv6_address?: string | null;
  limits: Limits;
  /** Why it last booted from its disk, though it had saved memory to carry on from. */
  memory_lost?: string | null;
  /** Its labels, and the platform's `product`. */
  metadata: Record<string, string>;
  name?: string | null;
  /** How far it has come, while it is `starting`. */
  progress?: Progress | null;
  /** Its address on the project's network, if it is a member. */
  project_address?: string | null;
  project_network?: boolean;
  /** Whether the links of all its ports are open to anyone. */
  public_links?: boolean;
  public_ports?: number[];
  ready?: Ready | null;
  /** That of its host. */
  region: Region;
  runtime: Runtime;
  /** Variables and the names of their secrets. The values are never shown. */
  secret_env: Record<string, string>;
  /** Null: it never sleeps by itself. */
  sleep_after_seconds?: number | null;
  sleep_hold_max_ms?: number;
  sleep_notice_ms?: number | null;
  /** How deeply it sleeps, when it is `sleeping`. */
  sleep_tier?: SleepTier | null;
  /** When its sleep began, when it is `sleeping`. */
  sleeping_since?: string | null;
  /** The snapshot that it was made from, which may have been deleted since. */
  snapshot?: SnapshotId | null;
  start?: boolean;
  start_command?: CommandLine | null;
  status: SandboxStatus;
  stop: Stop;
  /** From when it is kept asleep. */
  suspend_at?: string | null;
  /** The named template that it was made from, which may have been deleted since. */
  template?: TemplateId | null;
  volumes?: MountedVolume[];
  wake_for_timers?: WakeForTimers;
}

/** A sandbox's id: `sbx-` and 20 characters of `a-z0-9`. */
export type SandboxId = string;

/** One page of sandboxes. */
export interface SandboxList {
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
  sandboxes: SandboxInfo[];
}

/** A sandbox's recent samples, oldest first. The last is of now. */
export interface SandboxMetrics {
  samples: Sample[];
}

/** Where a sandbox is in its life. */
export type SandboxStatus = "starting" | "running" | "sleeping" | "failed" | (string & {});

/** How many instances a cube has, and when they sleep. */
export interface Scale {
  /** How many requests an instance without a key is given at once. Default: 100. */
  concurrency?: number;
  /**
   * The most instances without a key, up to 1,000. Default: 10, or `min` if that is more. With a
   * drive there is one.
   */
  max?: number | null;
  /** How many never sleep. Default: 0. */
  min?: number;
  /** How many more may wait, from 1 to 10,000. Default: 256. */
  queue?: number;
  /** How long an instance must go unused to sleep. Default: 30. */
  sleep_after_seconds?: number;
  /** How long holds on `/run/sbx/awake` can delay a sleep: 0 to 900,000. Default: 30,000. */
  sleep_hold_max_ms?: number;
}

/** What a token may be used for. */
export type Scope = "exec" | "files" | "tty" | "ports";

/** A secret, without its value. */
export interface Secret {
  created_at: string;
  name: string;
  /** When its value was last set. */
  updated_at: string;
}

/** One page of secrets. */
export interface SecretList {
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
  secrets: Secret[];
}

/** A signal's name, with or without `SIG`, or its number on Linux. */
export type Signal = string | number;

/** How to put a sandbox to sleep. */
export interface SleepRequest {
  /** Default: `paused`. A sandbox that sleeps more deeply already stays as it is. */
  tier?: SleepTier | null;
}

/** What is left of a sleeping sandbox: frozen memory, saved memory, or only its disk. */
export type SleepTier = "paused" | "saved" | "disk" | (string & {});

/** A sandbox's memory, processes and disk at one instant. */
export interface Snapshot {
  created_at: string;
  id: SnapshotId;
  image: string;
  image_digest: string;
  /** The size of every sandbox that is made from it. */
  limits: Limits;
  name?: string | null;
  /** How long the sandbox stood still for it, in microseconds. */
  pause_us: number;
  /** The sandbox that it was taken of, which may have been deleted since. */
  sandbox: SandboxId;
  /** How much of the memory differed from the template's, and was saved. */
  saved_memory_bytes: number;
}

/** A snapshot's id: `snp-` and 20 characters of `a-z0-9`. */
export type SnapshotId = string;

/** One page of snapshots. */
export interface SnapshotList {
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
  snapshots: Snapshot[];
}

/** A key that opens every sandbox of its project over SSH. */
export interface SshKey {
  created_at: string;
  /** As `ssh-keygen -l` prints it. */
  fingerprint: string;
  id: SshKeyId;
  name?: string | null;
  public_key: string;
}

/** An SSH key's id: `key-` and 20 characters of `a-z0-9`. */
export type SshKeyId = string;

/** One page of SSH keys. */
export interface SshKeyList {
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
  ssh_keys: SshKey[];
}

/** A step of a start or a pull. */
export type Stage = "pulling" | "unpacking" | "booting" | "starting_service" | (string & {});

/**
 * One thing to do, and `title` or `args` to go with it. Values are taken as they are: only the
 * shell of a `run` expands variables.
 */
export interface Step {
  /** Variables for this `run` alone, on top of the image's. */
  args?: Record<string, string>;
  cmd?: string[] | null;
  copy?: CopyStep | null;
  entrypoint?: string[] | null;
  /** Adds to the image's variables. */
  env?: Record<string, string> | null;
  /** Adds to the image's `exposed_ports`. */
  expose?: string[] | null;
  /** Adds to the image's labels. */
  labels?: Record<string, string> | null;
  /** Must exit with 0 within an hour. What it leaves running is killed. */
  run?: CommandLine | null;
  /** For Dockerfiles that build on the image. A `run` does not go by it. */
  shell?: string[] | null;
  stop_signal?: Signal | null;
  /** What the log and a failure call it. */
  title?: string | null;
  /** Who later steps, and the image's own service, run as. */
  user?: string | null;
  /** Where later steps and commands start. It is made if it is missing. */
  workdir?: string | null;
}

/** How a sandbox's processes are stopped before a restart or deletion. */
export interface Stop {
  /** How long they have to end before they are killed. */
  grace_ms: number;
  signal: Signal;
}

/** How to stop a sandbox's processes before a restart or deletion. */
export interface StopRequest {
  /** How long they have to end before they are killed. Default: 10,000; at most 600,000. */
  grace_ms?: number | null;
  /** Default: the image's `STOPSIGNAL`, else SIGTERM. */
  signal?: Signal | null;
}

/** Which of its streams a command wrote to. A terminal has only `stdout`. */
export type Stream = "stdout" | "stderr" | (string & {});

/** A booted image, kept under a name for sandboxes to be copied from. */
export interface Template {
  created_at: string;
  egress?: Egress;
  env: Record<string, string>;
  /** Why it could not be built, when it is `failed`. */
  failure?: string | null;
  failure_code?: FailureCode | null;
  hostname?: string | null;
  id: TemplateId;
  image: string;
  /** The image that it keeps to wherever the tag moves, once that is known. */
  image_digest?: string | null;
  image_pull_secret?: string | null;
  init?: Init | null;
  limits: Limits;
  metadata: Record<string, string>;
  name?: string | null;
  /** How many running copies of it are waiting to be handed out. */
  pooled: number;
  /** How far it has come, while it is `building`. */
  progress?: Progress | null;
  project_network?: boolean;
  public_ports?: number[];
  ready?: Ready | null;
  runtime: Runtime;
  secret_env: Record<string, string>;
  start: boolean;
  start_command?: CommandLine | null;
  status: TemplateStatus;
  stop: StopRequest;
}

/** A template's id: `tpl-` and 20 characters of `a-z0-9`. */
export type TemplateId = string;

/** One page of templates. */
export interface TemplateList {
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
  templates: Template[];
}

/** Where a template is in its life. */
export type TemplateStatus = "building" | "ready" | "failed" | (string & {});

/** A credential for one sandbox. */
export interface Token {
  expires_at: string;
  token: string;
}

/** A text frame to a terminal. Keys go in binary frames. */
export interface TtyControl {
  resize: TtySize;
}

/** A text frame from a terminal. Its output comes in binary frames. */
export type TtyEvent =
  | {
      /** This many bytes, from the reader's position on, are no longer kept. */
      dropped: number;
    }
  | {
      /** The last frame, once the command has ended. */
      exit: Exit;
    }
  | {
      /** The last frame, if the command was lost or a frame was not understood. */
      error: ErrorInfo;
    };

/** The size of a terminal, in characters. */
export interface TtySize {
  cols: number;
  rows: number;
}

/** A resource limit. -1 is unlimited. */
export interface Ulimit {
  hard: number;
  soft: number;
}

/** Changes to an account. */
export interface UpdateAccount {
  /** Instances beyond the new plan are put to sleep. */
  plan?: string;
}

/** Changes to a drive. */
export interface UpdateDrive {
  /** Enlarges it, up to 1 TiB. This wakes the sandbox that writes to it. */
  size_bytes?: number | null;
}

/** Changes to a file. On a symlink, `modified_at` alone changes the link itself. */
export interface UpdateFile {
  mode?: Mode | null;
  modified_at?: string | null;
  /** Cut the file to this size, or fill it up with zeros. */
  size_bytes?: number | null;
}

/** Changes to a sandbox's size. */
export interface UpdateLimits {
  /** Enlarges the root disk, up to 1 TiB. This wakes the sandbox. */
  disk_bytes?: number | null;
}

/**
 * Changes to a plan. An absent key leaves its value alone, and null removes a limit. Instances
 * beyond the new plan are put to sleep.
 */
export interface UpdatePlan {
  max_memory_bytes?: number;
  max_requests_per_second?: number | null;
  max_running_instances?: number | null;
  max_vcpus?: number;
}

/** New prices, which hold from now on. An absent key leaves its value alone. */
export interface UpdatePrices {
  cpu_hour_usd?: number;
  memory_gib_hour_usd?: number;
  state_gb_month_usd?: number;
}

/** Changes to a project. An absent key leaves its value alone, and null removes it. */
export interface UpdateProject {
  /** From 1 to 3,650. Sandboxes that have slept this long already are deleted at once. */
  delete_after_idle_days?: number | null;
  /** For each calendar month, in UTC. */
  spend_cap_usd?: number | null;
}

/** Changes to a sandbox. An absent key leaves its value alone, and null removes it. */
export interface UpdateSandbox {
  /** Replaces all the ports, for open connections too. */
  awake_ports?: number[] | null;
  /** Null turns checkpoints off, and removes them. */
  checkpoint?: CheckpointRequest | null;
  /** Null: no limit. */
  connection_idle_seconds?: number | null;
  /** A sleep that has begun counts from its beginning. */
  delete_after_idle_ms?: number | null;
  /** Replaces all the rules, at once and for open connections too. */
  egress?: Egress | null;
  /** Replaces all the variables. Running commands keep theirs. */
  env?: Record<string, string> | null;
  /** When to delete it. */
  expires_at?: string | null;
  limits?: UpdateLimits;
  /** Replaces all the labels. */
  metadata?: Record<string, string> | null;
  name?: string | null;
  /** Whether the links of all its ports are open to anyone. */
  public_links?: boolean | null;
  /** Replaces all the public ports, at once. */
  public_ports?: number[] | null;
  /** Replaces all the variables that come from secrets. */
  secret_env?: Record<string, string> | null;
  /** Null: never. */
  sleep_after_seconds?: number | null;
  /** Null restores the default. */
  sleep_hold_max_ms?: number | null;
  /** Null: no warning. */
  sleep_notice_ms?: number | null;
  stop?: UpdateStop | null;
  /** From this time it is saved, whatever it is doing, and nothing wakes it. Null lets it wake again. */
  suspend_at?: string | null;
  /** Null restores the default. */
  wake_for_timers?: WakeForTimers | null;
}

/** Changes to how a sandbox is stopped. Null restores the default. */
export interface UpdateStop {
  grace_ms?: number | null;
  signal?: Signal | null;
}

/** An archive for `copy` steps. It is kept for a day after it was last sent, read or used. */
export interface Uploaded {
  /** `sha256:` and the hash of its bytes, in hex. */
  digest: string;
  size_bytes: number;
}

/** What one group used. */
export interface Usage {
  /** At the prices that held when it was used. */
  cost_usd: number;
  cpu_ms: number;
  /** A sandbox's id, a product, a day in UTC or a label's value. */
  group: string;
  /** Reserved memory, rounded up to 128 MiB, while running or paused. */
  memory_mib_ms: number;
  /** Bytes kept while saved or on disk. A GB is 10^9 bytes, and a month 730 hours. */
  state_gb_months: number;
}

/** Each group that used something, in order. */
export interface UsageReport {
  usage: Usage[];
}

/** A disk that is made on first use, and never leaves its host. */
export interface Volume {
  created_at: string;
  id: VolumeId;
  name: string;
  /** The sandbox that has it. */
  sandbox?: SandboxId | null;
  size_bytes: number;
  /** What it takes of its host's disk, before sharing. */
  stored_bytes: number;
}

/** A volume's id: `vol-` and 20 characters of `a-z0-9`. */
export type VolumeId = string;

/** One page of volumes. */
export interface VolumeList {
  /** The `cursor` of the next page, or null on the last. */
  next_cursor?: string | null;
  volumes: Volume[];
}

/** A volume for a sandbox to mount. It is made if the project has none of this name. */
export interface VolumeMount {
  /** A new one starts with what the image has at `path`. */
  copy?: boolean;
  name: string;
  /** An absolute path, which is made if it is missing. */
  path: string;
  /** From 16 MiB to 1 TiB. Default: 10 GiB. A volume that is smaller grows to this. */
  size_bytes?: number | null;
}

/**
 * Which of its programs' timers a sleeping sandbox is woken for. A timer is `owed` if it was
 * pending when the sandbox fell quiet or a process last started, or was set for over 65 seconds.
 */
export type WakeForTimers = "owed" | "all" | "none" | (string & {});

/** A line of a watch. An `error` is the last. */
export type WatchLine =
  | {
      event: FileEvent;
    }
  | {
      error: ErrorInfo;
    };
