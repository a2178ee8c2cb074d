import type { CommandLine, RunResult } from "../generated/schema.js";
import type { Listing } from "../http/listing.js";
import type { ListOptions, Transport } from "../http/transport.js";
import type { CallOptions } from "../waiting.js";
import { Command } from "./command.js";
import {
  type BytesResult,
  type CommandOptions,
  convertResult,
  inputFields,
  inputLength,
  type OutputCallbacks,
} from "./run.js";

export interface RunOptions extends CommandOptions, OutputCallbacks {}

/** A sandbox's commands. */
export class Commands {
  readonly #transport: Transport;
  readonly #sandbox: { readonly id: string };

  constructor(transport: Transport, sandbox: { readonly id: string }) {
    this.#transport = transport;
    this.#sandbox = sandbox;
  }

  /** The same as the sandbox's `run`. */
  async run(command: CommandLine, options: RunOptions = {}): Promise<RunResult | BytesResult> {
    const { onStdout, onStderr, ...rest } = options;
    const { signal, stdin, encoding, ...fields } = rest;
    if (onStdout || onStderr) {
      return (await this.start(command, rest)).result({ onStdout, onStderr, encoding, signal });
    }
    const body = { ...fields, command, ...inputFields(stdin, encoding) };
    const result = await this.#transport.call("run", { path: [this.#sandbox.id], body, signal });
    return convertResult(result, body.encoding, encoding);
  }

  /** The same as the sandbox's `exec`. With `tty` and no command, it starts the user's shell. */
  async start(command: CommandLine | undefined, options: CommandOptions = {}): Promise<Command> {
    const { signal, stdin, encoding, ...fields } = options;
    const { id } = this.#sandbox;
    const body = { ...fields, command, ...inputFields(stdin, encoding) };
    const exec = await this.#transport.call("exec", { path: [id], body, signal });
    // A terminal gets input through its sockets too, which this handle cannot count.
    return new Command(this.#transport, id, exec, body.tty ? undefined : inputLength(body));
  }

  /** Those that are running, and the ended ones that are still kept, oldest first. */
  list(options: ListOptions = {}): Listing<Command> {
    const { id } = this.#sandbox;
    return this.#transport.list("list_execs", [id], options, (page) =>
      page.execs.map((exec) => new Command(this.#transport, id, exec)),
    );
  }

  /** Reads one by its id, or with `service` the latest run of the sandbox's service. */
  async get(id: string, options?: CallOptions): Promise<Command> {
    const command = this.handle(id);
    await command.refresh(options);
    return command;
  }

  /** A handle, with no call to the server. */
  handle(id: string): Command {
    return new Command(this.#transport, this.#sandbox.id, id);
  }
}
