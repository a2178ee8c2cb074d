// The coding agents of the image `glac/agents`.
//
// Its program `glac-run-agent` runs an agent's own CLI. It prints the CLI's events as JSON lines,
// and among them notes of its own, under the single key `glac`: first `started` or `refused`, then
// `conversation`, and last `result`. Nothing here knows any CLI.

import { GlacError, hasCode } from "../errors.js";
import { LineSplitter, tryObject } from "../http/lines.js";
import { type CallOptions, until } from "../waiting.js";
import type { Command } from "./command.js";
import type { Commands } from "./commands.js";
import type { CommandOptions } from "./run.js";

const HOME = "/home/user";
const NOT_FOUND = 127;
const DEFAULT_GRACE_MS = 5000;

/** How much of the end of its stderr a result holds. */
const STDERR_CHARS = 1 << 20;

/** The guest decides where a line ends, and must not be able to fill this machine's memory. */
const LONGEST_LINE_CHARS = 16 << 20;

export type AgentName = "claude" | "codex" | (string & {});

/** An event of the agent's CLI, as that printed it. */
export type AgentEvent = Record<string, unknown>;

export interface AgentOptions {
  /** An earlier conversation, to go on with. */
  conversation?: string;
}

export interface AgentRunOptions extends Pick<CommandOptions, "env" | "timeout_ms" | "signal"> {
  /** Default: `/home/user`. */
  cwd?: string;
  model?: string;
  /** More arguments for the CLI. */
  args?: string[];
}

export interface AgentResult {
  /** Whether the agent says that it has finished its work. */
  ok: boolean;
  /** Its last words, or the cause of its failure. Empty if it was killed. */
  text: string;
  conversation: string | undefined;
  cancelled: boolean;
  timed_out: boolean;
  exit_code: number;
  stderr: string;
}

interface Notes {
  started?: boolean;
  refused?: string;
  conversation?: string;
  result?: { ok: boolean; text: string };
}

/** A coding agent. Each `run` goes on with the conversation of the one before. */
export class Agent {
  readonly name: AgentName;
  readonly #commands: Commands;
  #conversation: string | undefined;
  #latest: AgentRun | undefined;
  #lastStart: Promise<unknown> = Promise.resolve();

  constructor(commands: Commands, name: AgentName, { conversation }: AgentOptions) {
    this.#commands = commands;
    this.name = name;
    this.#conversation = conversation;
  }

  /** The id of its conversation, once a run has been read far enough to tell. */
  get conversation(): string | undefined {
    return this.#latest?.conversation ?? this.#conversation;
  }

  /** Starts the next turn, once the one before has ended, and returns once it is running. */
  run(prompt: string, options: AgentRunOptions = {}): Promise<AgentRun> {
    const start = this.#lastStart.then(() => this.#start(prompt, options));
    this.#lastStart = start.catch(() => undefined);
    return until(start, options.signal);
  }

  /** A turn that began sooner would resume a conversation that is still being written. */
  async #finishLatest(signal?: AbortSignal): Promise<void> {
    let isForgotten = false;
    try {
      await this.#latest?.readUntil(() => false, signal);
    } catch (error) {
      // The conversation is on the disk, and outlives both the command and its output.
      isForgotten = hasCode(error, "not_found");
      if (!isForgotten && !hasCode(error, "command_lost")) throw error;
    }
    this.#conversation = this.conversation;
    this.#latest = undefined;
    if (isForgotten && !this.#conversation) {
      const cause = "the last run was never read and its output is no longer kept";
      const message = `${cause}, so its conversation is unknown; run again to begin a new one`;
      throw new GlacError("agent_failed", message);
    }
  }

  async #start(prompt: string, options: AgentRunOptions): Promise<AgentRun> {
    const { model, args = [], cwd = HOME, ...rest } = options;
    await this.#finishLatest(rest.signal);

    const line = ["glac-run-agent", this.name];
    if (this.#conversation) line.push("--resume", this.#conversation);
    if (model) line.push("--model", model);
    const command = await this.#commands
      .start([...line, "--", ...args], { ...rest, cwd, user: "user", stdin: prompt })
      .catch((error: unknown) => {
        // Another image may lack the user or its home, as well as the program.
        const field = hasCode(error, "invalid_field") && error.field;
        throw field === "user" || (field === "cwd" && cwd === HOME) ? wrongImage() : error;
      });

    const run = new AgentRun(command, this.#conversation, rest.signal);
    const { started, refused } = await run.readUntil(isAnswered, rest.signal);
    if (refused !== undefined) throw new GlacError("agent_refused", refused);
    if (started) return (this.#latest = run);
    const { exit_code, stderr, timed_out } = await run.wait({ signal: rest.signal });
    if (exit_code === NOT_FOUND) throw wrongImage();
    const how = timed_out ? "timed out" : `exited with ${exit_code}`;
    throw new GlacError("agent_failed", `${this.name} ${how} before it started: ${stderr}`);
  }
}

function isAnswered({ started, refused }: Notes): boolean {
  return started !== undefined || refused !== undefined;
}

function wrongImage(): GlacError {
  const message = "this sandbox has no coding agents; create it from the image glac/agents";
  return new GlacError("wrong_image", message);
}

/** One run of an agent. Iterating it gives the CLI's events from the start, until it ends. */
export class AgentRun implements AsyncIterable<AgentEvent> {
  /** The command that it runs as. */
  readonly command: Command;
  readonly #signal: AbortSignal | undefined;
  readonly #notes: Notes = {};
  readonly #resumed: string | undefined;
  /** The end of its stderr, once some reader has come to the end. */
  #stderr: string | undefined;
  #isCancelled = false;

  constructor(command: Command, resumed: string | undefined, signal: AbortSignal | undefined) {
    this.command = command;
    this.#resumed = resumed;
    this.#signal = signal;
  }

  /** The id of its conversation, once it has been read far enough to tell. */
  get conversation(): string | undefined {
    return this.#notes.conversation ?? this.#resumed;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<AgentEvent, void> {
    for await (const event of this.#read(this.#signal)) if (event) yield event;
  }

  /** Waits for its end, whether or not its events have been read. */
  async wait({ signal = this.#signal }: CallOptions = {}): Promise<AgentResult> {
    await this.readUntil(() => false, signal);
    const { exit_code, timed_out } = await this.command.wait({ signal });
    const { ok = false, text = "" } = this.#notes.result ?? {};
    const { conversation } = this;
    // A run that finished its work just before the signal came was not cancelled.
    const cancelled = this.#isCancelled && !ok;
    return { ok, text, conversation, cancelled, timed_out, exit_code, stderr: this.#stderr ?? "" };
  }

  /** Ends it with SIGTERM, or after `graceMs` (5 seconds) with SIGKILL, and waits for that. */
  async cancel(options: CallOptions & { graceMs?: number } = {}): Promise<void> {
    const { graceMs = DEFAULT_GRACE_MS, signal } = options;
    if ((await this.command.refresh({ signal })).status !== "running") return;
    this.#isCancelled = true;
    await this.command.kill("SIGTERM", { signal });
    const grace = AbortSignal.timeout(graceMs);
    try {
      await this.command.wait({ signal: signal ? AbortSignal.any([signal, grace]) : grace });
    } catch (error) {
      if (error !== grace.reason) throw error;
      await this.command.kill("SIGKILL", { signal });
      await this.command.wait({ signal });
    }
  }

  /** @internal Reads until the notes are enough, or to the end. */
  async readUntil(isEnough: (notes: Notes) => boolean, signal?: AbortSignal): Promise<Notes> {
    if (this.#stderr !== undefined || isEnough(this.#notes)) return this.#notes;
    const reader = this.#read(signal);
    while (!(await reader.next()).done && !isEnough(this.#notes));
    await reader.return();
    return this.#notes;
  }

  /** Gives each event, and undefined for each note. Every reader starts from the beginning. */
  async *#read(signal?: AbortSignal): AsyncGenerator<AgentEvent | undefined, void> {
    const splitter = new LineSplitter();
    let stderr = "";
    for await (const { stream, text, dropped } of this.command.output({ signal })) {
      // Only an agent that has started writes enough for some to be dropped.
      if (dropped > 0) this.#notes.started = true;
      if (dropped > 0 || splitter.rest.length > LONGEST_LINE_CHARS) splitter.rest = "";
      if (stream === "stdout") yield* this.#parse(splitter.push(text));
      else stderr = (stderr + text).slice(stderr.length > 2 * STDERR_CHARS ? -STDERR_CHARS : 0);
    }
    yield* this.#parse(splitter.push("\n"));
    this.#stderr = stderr.slice(-STDERR_CHARS);
  }

  /** What is not JSON is left out: a line that a kill has cut short, or the CLI's own chatter. */
  *#parse(lines: string[]): Generator<AgentEvent | undefined, void> {
    for (const line of lines) {
      const event = tryObject(line) as AgentEvent | undefined;
      if (!event) continue;
      const isNote = "glac" in event && Object.keys(event).length === 1;
      if (isNote) Object.assign(this.#notes, event.glac);
      yield isNote ? undefined : event;
    }
  }
}
