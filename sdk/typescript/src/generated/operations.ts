// Generated from docs/openapi.json by `npm run generate`. Do not edit.

import type * as schema from "./schema.js";

/** Each operation's method and path, and whether it takes an idempotency key. */
export const ROUTES = {
  health: ["GET", "/healthz"],
  metrics: ["GET", "/metrics"],
  list_accounts: ["GET", "/v1/accounts"],
  create_account: ["POST", "/v1/accounts", "keyed"],
  get_account: ["GET", "/v1/accounts/{name}"],
  delete_account: ["DELETE", "/v1/accounts/{name}"],
  update_account: ["PATCH", "/v1/accounts/{name}"],
  list_apps: ["GET", "/v1/apps"],
  create_app: ["POST", "/v1/apps", "keyed"],
  get_app: ["GET", "/v1/apps/{id}"],
  delete_app: ["DELETE", "/v1/apps/{id}"],
  app_logs: ["GET", "/v1/apps/{id}/logs"],
  app_metrics: ["GET", "/v1/apps/{id}/metrics"],
  roll_back: ["POST", "/v1/apps/{id}/rollback", "keyed"],
  list_versions: ["GET", "/v1/apps/{id}/versions"],
  create_version: ["POST", "/v1/apps/{id}/versions", "keyed"],
  get_version: ["GET", "/v1/apps/{id}/versions/{version}"],
  create_deployment: ["POST", "/v1/deployments", "keyed"],
  get_deployment: ["GET", "/v1/deployments/{id}"],
  list_drives: ["GET", "/v1/drives"],
  create_drive: ["POST", "/v1/drives", "keyed"],
  get_drive: ["GET", "/v1/drives/{id}"],
  delete_drive: ["DELETE", "/v1/drives/{id}"],
  update_drive: ["PATCH", "/v1/drives/{id}"],
  fork_drive: ["POST", "/v1/drives/{id}/fork", "keyed"],
  list_events: ["GET", "/v1/events"],
  list_hosts: ["GET", "/v1/hosts"],
  get_host: ["GET", "/v1/hosts/{id}"],
  remove_host: ["DELETE", "/v1/hosts/{id}"],
  drain_host: ["POST", "/v1/hosts/{id}/drain"],
  readmit_host: ["POST", "/v1/hosts/{id}/readmit"],
  list_images: ["GET", "/v1/images"],
  import_image: ["POST", "/v1/images"],
  pull_image: ["POST", "/v1/images/pull"],
  get_image: ["GET", "/v1/images/{name}"],
  delete_image: ["DELETE", "/v1/images/{name}"],
  list_plans: ["GET", "/v1/plans"],
  create_plan: ["POST", "/v1/plans", "keyed"],
  get_plan: ["GET", "/v1/plans/{name}"],
  delete_plan: ["DELETE", "/v1/plans/{name}"],
  update_plan: ["PATCH", "/v1/plans/{name}"],
  get_prices: ["GET", "/v1/prices"],
  update_prices: ["PATCH", "/v1/prices"],
  get_own_project: ["GET", "/v1/project"],
  update_own_project: ["PATCH", "/v1/project"],
  list_projects: ["GET", "/v1/projects"],
  create_project: ["POST", "/v1/projects", "keyed"],
  get_project: ["GET", "/v1/projects/{id}"],
  delete_project: ["DELETE", "/v1/projects/{id}"],
  update_project: ["PATCH", "/v1/projects/{id}"],
  list_keys: ["GET", "/v1/projects/{id}/keys"],
  create_key: ["POST", "/v1/projects/{id}/keys", "keyed"],
  revoke_key: ["DELETE", "/v1/projects/{id}/keys/{key}"],
  get_project_usage: ["GET", "/v1/projects/{id}/usage"],
  run_once: ["POST", "/v1/run", "keyed"],
  list_sandboxes: ["GET", "/v1/sandboxes"],
  create_sandbox: ["POST", "/v1/sandboxes", "keyed"],
  get_sandbox: ["GET", "/v1/sandboxes/{id}"],
  delete_sandbox: ["DELETE", "/v1/sandboxes/{id}"],
  update_sandbox: ["PATCH", "/v1/sandboxes/{id}"],
  run_code: ["POST", "/v1/sandboxes/{id}/code", "keyed"],
  list_contexts: ["GET", "/v1/sandboxes/{id}/contexts"],
  delete_context: ["DELETE", "/v1/sandboxes/{id}/contexts/{name}"],
  interrupt_context: ["POST", "/v1/sandboxes/{id}/contexts/{name}/interrupt"],
  list_execs: ["GET", "/v1/sandboxes/{id}/exec"],
  exec: ["POST", "/v1/sandboxes/{id}/exec", "keyed"],
  get_exec: ["GET", "/v1/sandboxes/{id}/exec/{exec}"],
  kill_exec: ["POST", "/v1/sandboxes/{id}/exec/{exec}/kill"],
  read_output: ["GET", "/v1/sandboxes/{id}/exec/{exec}/output"],
  write_stdin: ["POST", "/v1/sandboxes/{id}/exec/{exec}/stdin"],
  attach_terminal: ["GET", "/v1/sandboxes/{id}/exec/{exec}/tty"],
  read_file: ["GET", "/v1/sandboxes/{id}/files"],
  write_file: ["PUT", "/v1/sandboxes/{id}/files"],
  delete_file: ["DELETE", "/v1/sandboxes/{id}/files"],
  update_file: ["PATCH", "/v1/sandboxes/{id}/files"],
  list_files: ["GET", "/v1/sandboxes/{id}/files/list"],
  make_dir: ["POST", "/v1/sandboxes/{id}/files/mkdir"],
  move_file: ["POST", "/v1/sandboxes/{id}/files/move"],
  stat_file: ["GET", "/v1/sandboxes/{id}/files/stat"],
  make_symlink: ["POST", "/v1/sandboxes/{id}/files/symlink"],
  watch_files: ["GET", "/v1/sandboxes/{id}/files/watch"],
  fork_sandbox: ["POST", "/v1/sandboxes/{id}/fork", "keyed"],
  get_sandbox_metrics: ["GET", "/v1/sandboxes/{id}/metrics"],
  get_port_link: ["GET", "/v1/sandboxes/{id}/ports/{port}"],
  restart_sandbox: ["POST", "/v1/sandboxes/{id}/restart"],
  run: ["POST", "/v1/sandboxes/{id}/run", "keyed"],
  sleep_sandbox: ["POST", "/v1/sandboxes/{id}/sleep"],
  create_snapshot: ["POST", "/v1/sandboxes/{id}/snapshots", "keyed"],
  create_token: ["POST", "/v1/sandboxes/{id}/tokens"],
  list_secrets: ["GET", "/v1/secrets"],
  put_secret: ["PUT", "/v1/secrets/{name}"],
  delete_secret: ["DELETE", "/v1/secrets/{name}"],
  list_snapshots: ["GET", "/v1/snapshots"],
  get_snapshot: ["GET", "/v1/snapshots/{id}"],
  delete_snapshot: ["DELETE", "/v1/snapshots/{id}"],
  list_ssh_keys: ["GET", "/v1/ssh-keys"],
  create_ssh_key: ["POST", "/v1/ssh-keys", "keyed"],
  get_ssh_key: ["GET", "/v1/ssh-keys/{id}"],
  delete_ssh_key: ["DELETE", "/v1/ssh-keys/{id}"],
  list_templates: ["GET", "/v1/templates"],
  create_template: ["POST", "/v1/templates", "keyed"],
  get_template: ["GET", "/v1/templates/{id}"],
  delete_template: ["DELETE", "/v1/templates/{id}"],
  get_template_logs: ["GET", "/v1/templates/{id}/logs"],
  create_upload: ["POST", "/v1/uploads"],
  get_upload: ["GET", "/v1/uploads/{digest}"],
  get_usage: ["GET", "/v1/usage"],
  list_volumes: ["GET", "/v1/volumes"],
  get_volume: ["GET", "/v1/volumes/{id}"],
  delete_volume: ["DELETE", "/v1/volumes/{id}"],
} as const;

/** What each operation takes and gives, as far as that is JSON. */
export interface Operations {
  health: {
    path: [];
    query: never;
    body: never;
    answer: schema.Health;
  };
  metrics: {
    path: [];
    query: never;
    body: never;
    answer: never;
  };
  list_accounts: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.AccountList;
  };
  create_account: {
    path: [];
    query: never;
    body: schema.CreateAccount;
    answer: schema.Account;
  };
  get_account: {
    path: [name: string];
    query: never;
    body: never;
    answer: schema.Account;
  };
  delete_account: {
    path: [name: string];
    query: never;
    body: never;
    answer: never;
  };
  update_account: {
    path: [name: string];
    query: never;
    body: schema.UpdateAccount;
    answer: schema.Account;
  };
  list_apps: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.AppList;
  };
  create_app: {
    path: [];
    query: never;
    body: schema.CreateApp;
    answer: schema.App;
  };
  get_app: {
    path: [id: string];
    query: {
      /** Answer only once the sandbox has started, the build or deploy is over, or the command has ended. */
      wait?: boolean;
    };
    body: never;
    answer: schema.App;
  };
  delete_app: {
    path: [id: string];
    query: never;
    body: never;
    answer: never;
  };
  app_logs: {
    path: [id: string];
    query: {
      /** Send one on each line, and go on until the cube is deleted. */
      follow?: boolean;
      /** Without `cursor`, begin this many lines before the end. Default: with the oldest that is kept. */
      tail?: number;
      /** Without `follow`, the most to answer with, from 1 to 1,000. Default: 1,000. */
      limit?: number;
      /** Begin after the line with this id. */
      cursor?: string;
    };
    body: never;
    answer: schema.AppLogList;
  };
  app_metrics: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.AppMetrics;
  };
  roll_back: {
    path: [id: string];
    query: never;
    body: schema.Rollback;
    answer: schema.App;
  };
  list_versions: {
    path: [id: string];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.AppVersionList;
  };
  create_version: {
    path: [id: string];
    query: never;
    body: schema.CreateVersion;
    answer: schema.AppVersion;
  };
  get_version: {
    path: [id: string, version: string];
    query: {
      /** Answer only once the sandbox has started, the build or deploy is over, or the command has ended. */
      wait?: boolean;
    };
    body: never;
    answer: schema.AppVersion;
  };
  create_deployment: {
    path: [];
    query: never;
    body: schema.CreateDeployment;
    answer: schema.Deployment;
  };
  get_deployment: {
    path: [id: string];
    query: {
      /** Answer only once the sandbox has started, the build or deploy is over, or the command has ended. */
      wait?: boolean;
    };
    body: never;
    answer: schema.Deployment;
  };
  list_drives: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.DriveList;
  };
  create_drive: {
    path: [];
    query: never;
    body: schema.CreateDrive;
    answer: schema.Drive;
  };
  get_drive: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.Drive;
  };
  delete_drive: {
    path: [id: string];
    query: never;
    body: never;
    answer: never;
  };
  update_drive: {
    path: [id: string];
    query: never;
    body: schema.UpdateDrive;
    answer: schema.Drive;
  };
  fork_drive: {
    path: [id: string];
    query: never;
    body: schema.ForkDrive;
    answer: schema.Drive;
  };
  list_events: {
    path: [];
    query: {
      /** Only those after the one with this id. Default: all that are kept. */
      after?: string;
      /** Only those of this sandbox, by its id or, while it exists, its name. */
      sandbox?: string;
      /** Answer with NDJSON, and go on with new events as they happen. */
      follow?: boolean;
      /** The most events to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before, which takes the place of `after`. */
      cursor?: string;
    };
    body: never;
    answer: schema.EventList;
  };
  list_hosts: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.HostList;
  };
  get_host: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.Host;
  };
  remove_host: {
    path: [id: string];
    query: never;
    body: never;
    answer: never;
  };
  drain_host: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.Host;
  };
  readmit_host: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.Host;
  };
  list_images: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.ImageList;
  };
  import_image: {
    path: [];
    query: {
      /** What sandboxes will give as their `image`. */
      name: string;
    };
    body: never;
    answer: schema.ImageInfo;
  };
  pull_image: {
    path: [];
    query: never;
    body: schema.PullImage;
    answer: never;
  };
  get_image: {
    path: [name: string];
    query: never;
    body: never;
    answer: schema.ImageInfo;
  };
  delete_image: {
    path: [name: string];
    query: never;
    body: never;
    answer: never;
  };
  list_plans: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.PlanList;
  };
  create_plan: {
    path: [];
    query: never;
    body: schema.CreatePlan;
    answer: schema.Plan;
  };
  get_plan: {
    path: [name: string];
    query: never;
    body: never;
    answer: schema.Plan;
  };
  delete_plan: {
    path: [name: string];
    query: never;
    body: never;
    answer: never;
  };
  update_plan: {
    path: [name: string];
    query: never;
    body: schema.UpdatePlan;
    answer: schema.Plan;
  };
  get_prices: {
    path: [];
    query: never;
    body: never;
    answer: schema.Prices;
  };
  update_prices: {
    path: [];
    query: never;
    body: schema.UpdatePrices;
    answer: schema.Prices;
  };
  get_own_project: {
    path: [];
    query: never;
    body: never;
    answer: schema.Project;
  };
  update_own_project: {
    path: [];
    query: never;
    body: schema.UpdateProject;
    answer: schema.Project;
  };
  list_projects: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.ProjectList;
  };
  create_project: {
    path: [];
    query: never;
    body: schema.CreateProject;
    answer: schema.Project;
  };
  get_project: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.Project;
  };
  delete_project: {
    path: [id: string];
    query: never;
    body: never;
    answer: never;
  };
  update_project: {
    path: [id: string];
    query: never;
    body: schema.UpdateProject;
    answer: schema.Project;
  };
  list_keys: {
    path: [id: string];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.ApiKeyList;
  };
  create_key: {
    path: [id: string];
    query: never;
    body: schema.CreateApiKey;
    answer: schema.ApiKey;
  };
  revoke_key: {
    path: [id: string, key: string];
    query: never;
    body: never;
    answer: never;
  };
  get_project_usage: {
    path: [id: string];
    query: {
      /**
       * A time, or a day such as 2030-01-31, which begins at midnight UTC. Default: the beginning of
       * this month.
       */
      from?: string;
      /** The same, and not included. Default: now. */
      to?: string;
      /** `sandbox`, `product`, `day` or `label:KEY`. Default: `product`. */
      group_by?: string;
    };
    body: never;
    answer: schema.UsageReport;
  };
  run_once: {
    path: [];
    query: never;
    body: schema.RunOnce;
    answer: schema.RunResult;
  };
  list_sandboxes: {
    path: [];
    query: {
      /** Only those with this status. */
      status?: "starting" | "running" | "sleeping" | "failed";
      /** Only those with this label, as `KEY=VALUE`. If it is repeated, all must match. */
      label?: string[];
      /** The most sandboxes to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.SandboxList;
  };
  create_sandbox: {
    path: [];
    query: never;
    body: schema.CreateSandbox;
    answer: schema.SandboxInfo;
  };
  get_sandbox: {
    path: [id: string];
    query: {
      /** Answer only once the sandbox has started, the build or deploy is over, or the command has ended. */
      wait?: boolean;
    };
    body: never;
    answer: schema.SandboxInfo;
  };
  delete_sandbox: {
    path: [id: string];
    query: never;
    body: never;
    answer: never;
  };
  update_sandbox: {
    path: [id: string];
    query: never;
    body: schema.UpdateSandbox;
    answer: schema.SandboxInfo;
  };
  run_code: {
    path: [id: string];
    query: {
      /** Send each piece of output as it comes, on a line of its own. */
      stream?: boolean;
    };
    body: schema.CodeRequest;
    answer: schema.CodeResult;
  };
  list_contexts: {
    path: [id: string];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.CodeContextList;
  };
  delete_context: {
    path: [id: string, name: string];
    query: never;
    body: never;
    answer: never;
  };
  interrupt_context: {
    path: [id: string, name: string];
    query: never;
    body: never;
    answer: schema.CodeContext;
  };
  list_execs: {
    path: [id: string];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.ExecList;
  };
  exec: {
    path: [id: string];
    query: never;
    body: schema.CommandRequest;
    answer: schema.Exec;
  };
  get_exec: {
    path: [id: string, exec: string];
    query: {
      /** Answer only once the sandbox has started, the build or deploy is over, or the command has ended. */
      wait?: boolean;
    };
    body: never;
    answer: schema.Exec;
  };
  kill_exec: {
    path: [id: string, exec: string];
    query: never;
    body: schema.KillRequest;
    answer: schema.Exec;
  };
  read_output: {
    path: [id: string, exec: string];
    query: {
      /** The position to start from, counted across both streams. */
      offset?: number;
      /** Carry on until the command ends. */
      follow?: boolean;
    };
    body: never;
    answer: never;
  };
  write_stdin: {
    path: [id: string, exec: string];
    query: {
      /** End the command's input after the body. */
      close?: boolean;
      /**
       * The position of the body's first byte in all of the command's input, `stdin` included. What
       * the command has already had is skipped, so the call can be repeated. Default: the end.
       */
      offset?: number;
    };
    body: never;
    answer: schema.Exec;
  };
  attach_terminal: {
    path: [id: string, exec: string];
    query: {
      /** The position in its output to start from. */
      offset?: number;
      /** A token with the `tty` scope, for a web page, which cannot send a header here. */
      sandbox_token?: string;
    };
    body: never;
    answer: never;
  };
  read_file: {
    path: [id: string];
    query: {
      /** A relative path starts in the folder where commands start. */
      path: string;
      /** Whose rights to use. Default: root. */
      user?: string;
    };
    body: never;
    answer: never;
  };
  write_file: {
    path: [id: string];
    query: {
      /** A relative path starts in the folder where commands start. The folders above are made. */
      path: string;
      /** Whose rights to use. Default: root. */
      user?: string;
      /** In octal. Default: the existing file's, else 0644. */
      mode?: string;
      /** Write into the file at this position. Without it, the file is replaced in one step. */
      offset?: number;
    };
    body: never;
    answer: schema.Entry;
  };
  delete_file: {
    path: [id: string];
    query: {
      /** A relative path starts in the folder where commands start. */
      path: string;
      /** Whose rights to use. Default: root. */
      user?: string;
      /** Remove a folder with all that it holds. */
      recursive?: boolean;
    };
    body: never;
    answer: never;
  };
  update_file: {
    path: [id: string];
    query: {
      /** A relative path starts in the folder where commands start. */
      path: string;
      /** Whose rights to use. Default: root. */
      user?: string;
    };
    body: schema.UpdateFile;
    answer: schema.Entry;
  };
  list_files: {
    path: [id: string];
    query: {
      /** A relative path starts in the folder where commands start. */
      path: string;
      /** Whose rights to use. Default: root. */
      user?: string;
    };
    body: never;
    answer: schema.EntryList;
  };
  make_dir: {
    path: [id: string];
    query: {
      /** A relative path starts in the folder where commands start. */
      path?: string;
      /** Whose rights to use. Default: root. */
      user?: string;
      /** In octal. Default: 0755. */
      mode?: string;
    };
    body: schema.MakeDir | null;
    answer: schema.Entry;
  };
  move_file: {
    path: [id: string];
    query: {
      /** Whose rights to use. Default: root. */
      user?: string;
    };
    body: schema.MoveFile;
    answer: schema.Entry;
  };
  stat_file: {
    path: [id: string];
    query: {
      /** A relative path starts in the folder where commands start. */
      path: string;
      /** Whose rights to use. Default: root. */
      user?: string;
    };
    body: never;
    answer: schema.Entry;
  };
  make_symlink: {
    path: [id: string];
    query: {
      /** A relative path starts in the folder where commands start. */
      path: string;
      /** Whose rights to use. Default: root. */
      user?: string;
    };
    body: schema.MakeSymlink;
    answer: schema.Entry;
  };
  watch_files: {
    path: [id: string];
    query: {
      /** Absolute, or from where a command would start. */
      path: string;
      /** Whose rights to use. Default: root's. */
      user?: string;
      /** Watch the folders below it too, new ones included. */
      recursive?: boolean;
    };
    body: never;
    answer: never;
  };
  fork_sandbox: {
    path: [id: string];
    query: never;
    body: schema.Fork;
    answer: schema.Forks;
  };
  get_sandbox_metrics: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.SandboxMetrics;
  };
  get_port_link: {
    path: [id: string, port: string];
    query: never;
    body: never;
    answer: schema.PortLink;
  };
  restart_sandbox: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.SandboxInfo;
  };
  run: {
    path: [id: string];
    query: never;
    body: schema.CommandRequest;
    answer: schema.RunResult;
  };
  sleep_sandbox: {
    path: [id: string];
    query: never;
    body: schema.SleepRequest;
    answer: schema.SandboxInfo;
  };
  create_snapshot: {
    path: [id: string];
    query: never;
    body: schema.CreateSnapshot;
    answer: schema.Snapshot;
  };
  create_token: {
    path: [id: string];
    query: never;
    body: schema.CreateToken;
    answer: schema.Token;
  };
  list_secrets: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.SecretList;
  };
  put_secret: {
    path: [name: string];
    query: never;
    body: schema.PutSecret;
    answer: schema.Secret;
  };
  delete_secret: {
    path: [name: string];
    query: never;
    body: never;
    answer: never;
  };
  list_snapshots: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.SnapshotList;
  };
  get_snapshot: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.Snapshot;
  };
  delete_snapshot: {
    path: [id: string];
    query: never;
    body: never;
    answer: never;
  };
  list_ssh_keys: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.SshKeyList;
  };
  create_ssh_key: {
    path: [];
    query: never;
    body: schema.CreateSshKey;
    answer: schema.SshKey;
  };
  get_ssh_key: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.SshKey;
  };
  delete_ssh_key: {
    path: [id: string];
    query: never;
    body: never;
    answer: never;
  };
  list_templates: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.TemplateList;
  };
  create_template: {
    path: [];
    query: never;
    body: schema.CreateTemplate;
    answer: schema.Template;
  };
  get_template: {
    path: [id: string];
    query: {
      /** Answer only once the sandbox has started, the build or deploy is over, or the command has ended. */
      wait?: boolean;
    };
    body: never;
    answer: schema.Template;
  };
  delete_template: {
    path: [id: string];
    query: never;
    body: never;
    answer: never;
  };
  get_template_logs: {
    path: [id: string];
    query: never;
    body: never;
    answer: never;
  };
  create_upload: {
    path: [];
    query: never;
    body: never;
    answer: schema.Uploaded;
  };
  get_upload: {
    path: [digest: string];
    query: never;
    body: never;
    answer: schema.Uploaded;
  };
  get_usage: {
    path: [];
    query: {
      /**
       * A time, or a day such as 2030-01-31, which begins at midnight UTC. Default: the beginning of
       * this month.
       */
      from?: string;
      /** The same, and not included. Default: now. */
      to?: string;
      /** `sandbox`, `product`, `day` or `label:KEY`. Default: `product`. */
      group_by?: string;
    };
    body: never;
    answer: schema.UsageReport;
  };
  list_volumes: {
    path: [];
    query: {
      /** The most objects to answer with, from 1 to 1,000. Default: 100. */
      limit?: number;
      /** The `next_cursor` of the page before. */
      cursor?: string;
    };
    body: never;
    answer: schema.VolumeList;
  };
  get_volume: {
    path: [id: string];
    query: never;
    body: never;
    answer: schema.Volume;
  };
  delete_volume: {
    path: [id: string];
    query: never;
    body: never;
    answer: never;
  };
}
