import { ApiError, GlacError, unless } from "../errors.js";
import type {
  CommandLine,
  CreateSnapshot,
  CreateToken,
  Fork,
  PortLink,
  RunResult,
  Sample,
  SandboxInfo,
  SleepRequest,
  Snapshot,
  Token,
  TtySize,
  UpdateSandbox,
} from "../generated/schema.js";
import type { Transport } from "../http/transport.js";
import type { CallOptions } from "../waiting.js";
import { Agent, type AgentName, type AgentOptions } from "./agent.js";
import { checkpointRequest, type WithCheckpointSeconds } from "./checkpoint.js";
import { type CodeOptions, Contexts, type Execution, runCode } from "./code.js";
import type { Command } from "./command.js";
import { Commands, type RunOptions } from "./commands.js";
import { Files } from "./files.js";
import type { BytesResult, CommandOptions } from "./run.js";
import type { Terminal } from "./terminal.js";

export interface TerminalOptions
  extends Partial<TtySize>, Pick<CommandOptions, "env" | "user" | "cwd" | "timeout_ms" | "signal"> {
  /** Default: the user's shell. */
  command?: CommandLine;
}

export interface UrlOptions extends CallOptions, Pick<CreateToken, "expires_in_seconds"> {
  /** Put a new token with the `ports` scope in the link, so that it opens a private port. */
  token?: boolean;
}

/** A handle to a sandbox. `await using` deletes the sandbox at the end of the block. */
export class Sandbox implements AsyncDisposable {
  readonly commands: Commands;
  readonly files: Files;
  /** The sets of variables that `runCode` runs in. */
  readonly contexts: Contexts;
  readonly #transport: Transport;
  #id: string;
  #info: SandboxInfo | undefined;

  constructor(transport: Transport, sandbox: string | SandboxInfo) {
    this.#transport = transport;
    this.#id = typeof sandbox === "string" ? sandbox : sandbox.id;
    this.#info = typeof sandbox === "string" ? undefined : sandbox;
    this.commands = new Commands(transport, this);
    this.files = new Files(transport, this);
    this.contexts = new Contexts(transport, this);
  }

  /** Its id. A handle that was made from a name has that instead, until it has read the sandbox. */
  get id(): string {
    return this.#id;
  }

  /** The sandbox, as the server last described it to this handle. */
  get info(): SandboxInfo {
    if (this.#info) return this.#info;
    throw new GlacError("not_loaded", `${this.id} has not been read yet; call \`refresh()\` first`);
  }

  async refresh({ signal }: CallOptions = {}): Promise<SandboxInfo> {
    return this.#note(await this.#transport.call("get_sandbox", { path: [this.id], signal }));
  }

  /** Waits until it has started, and throws `sandbox_failed` if it could not. */
  async wait({ signal }: CallOptions = {}): Promise<SandboxInfo> {
    const query = { wait: true };
    const info = await this.#transport.call("get_sandbox", { path: [this.id], query, signal });
    if (this.#note(info).status !== "failed") return info;
    const message = `${info.id} failed to start (${info.failure_code}): ${info.failure}`;
    throw new ApiError("sandbox_failed", message);
  }

  /**
   * Runs a command and waits for its end. A string runs under `sh -c`, and a list as it is. An exit
   * code is a result, never an exception.
   */
  run(command: CommandLine, options: RunOptions & { encoding: "bytes" }): Promise<BytesResult>;
  run(
    command: CommandLine,
    options?: RunOptions & { encoding?: "utf-8" | "base64" },
  ): Promise<RunResult>;
  run(command: CommandLine, options?: RunOptions): Promise<RunResult | BytesResult> {
    return this.commands.run(command, options);
  }

  /** Starts a command, which runs on whatever becomes of this program. */
  exec(command: CommandLine, options?: CommandOptions): Promise<Command> {
    return this.commands.start(command, options);
  }

  /** Starts a command on a terminal, 80 by 24 by default, and connects to it. */
  async terminal(options: TerminalOptions = {}): Promise<Terminal> {
    const { command, cols = 80, rows = 24, ...rest } = options;
    const started = await this.commands.start(command, { ...rest, tty: { cols, rows } });
    return started.attach({ signal: options.signal });
  }

  /** Runs Python in the Jupyter kernel of `glac/code`. An exception in the code is a result. */
  runCode(code: string, options: CodeOptions = {}): Promise<Execution> {
    return runCode(this.#transport, this.id, code, options);
  }

  /** A coding agent of `glac/agents`. Nothing starts until its `run`. */
  agent(name: AgentName, options: AgentOptions = {}): Agent {
    return new Agent(this.commands, name, options);
  }

  /** A port's link, and whether it is open to anyone. */
  link(port: number, { signal }: CallOptions = {}): Promise<PortLink> {
    return this.#transport.call("get_port_link", { path: [this.id, String(port)], signal });
  }

  /** A port's link. */
  async url(port: number, { token, ...options }: UrlOptions = {}): Promise<string> {
    const { url } = await this.link(port, options);
    if (!token) return url;
    const link = new URL(url);
    const made = await this.token({ ...options, scopes: ["ports"] });
    link.searchParams.set("sandbox_token", made.token);
    return link.href;
  }

  /** Makes a token, which stands in for a key for some uses of this sandbox. */
  token({ signal, ...body }: CreateToken & CallOptions): Promise<Token> {
    // Tokens are not stored, so one that is lost leaves nothing behind.
    const call = { path: [this.id], body, repeat: "harmless", signal } as const;
    return this.#transport.call("create_token", call);
  }

  /** Changes it. A key that is absent or undefined is left alone, and null means none. */
  async update({
    signal,
    ...fields
  }: WithCheckpointSeconds<UpdateSandbox> & CallOptions): Promise<SandboxInfo> {
    const body = { ...fields, checkpoint: checkpointRequest(fields.checkpoint) };
    // After a renaming, a handle that knows only the old name would find nothing.
    const repeat = body.name === undefined || this.#info ? "harmless" : "if_refused";
    const call = { path: [this.id], body, repeat, signal } as const;
    return this.#note(await this.#transport.call("update_sandbox", call));
  }

  /** Puts it to sleep now. The next call that needs the guest wakes it. */
  async sleep({ signal, ...body }: SleepRequest & CallOptions = {}): Promise<SandboxInfo> {
    const call = { path: [this.id], body, repeat: "harmless", signal } as const;
    return this.#note(await this.#transport.call("sleep_sandbox", call));
  }

  /** Boots it again from its disk. */
  async restart({ signal }: CallOptions = {}): Promise<SandboxInfo> {
    return this.#note(await this.#transport.call("restart_sandbox", { path: [this.id], signal }));
  }

  /** Saves its memory, processes and disk, for new sandboxes to start from. */
  snapshot({ signal, ...body }: CreateSnapshot & CallOptions = {}): Promise<Snapshot> {
    return this.#transport.call("create_snapshot", { path: [this.id], body, signal });
  }

  /** Makes `count` copies of this instant, by default one. */
  async fork({ signal, ...body }: Fork & CallOptions = {}): Promise<Sandbox[]> {
    const forks = await this.#transport.call("fork_sandbox", { path: [this.id], body, signal });
    return forks.sandboxes.map((info) => new Sandbox(this.#transport, info));
  }

  /** Its recent use of CPU, memory and disk, oldest first. */
  async metrics({ signal }: CallOptions = {}): Promise<Sample[]> {
    return (await this.#transport.call("get_sandbox_metrics", { path: [this.id], signal })).samples;
  }

  delete({ signal }: CallOptions = {}): Promise<void> {
    return this.#transport.delete("delete_sandbox", { path: [this.id], signal });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await unless("not_found", this.delete());
  }

  #note(info: SandboxInfo): SandboxInfo {
    this.#id = info.id;
    return (this.#info = info);
  }
}
