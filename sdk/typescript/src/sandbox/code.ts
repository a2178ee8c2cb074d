// The code interpreter of the image `glac/code`.

import { type Bytes, fromBase64 } from "../bytes.js";
import { apiError, broken } from "../errors.js";
import type {
  CodeContext,
  CodeEnd,
  CodeError,
  CodeLine,
  CodeRequest,
  CodeResult,
  RichResult,
} from "../generated/schema.js";
import { jsonLines } from "../http/lines.js";
import type { Listing } from "../http/listing.js";
import { type Prepared, prepare } from "../http/request.js";
import type { ListOptions, Transport } from "../http/transport.js";
import type { CallOptions } from "../waiting.js";
import type { OutputCallbacks } from "./run.js";

export interface CodeOptions extends Omit<CodeRequest, "code">, OutputCallbacks, CallOptions {
  /** Called with each rich result as it comes. */
  onResult?: (result: Display) => unknown;
}

/** All that came of some code. */
export interface Execution extends CodeEnd {
  stdout: string;
  stderr: string;
  /** What it displayed, and the value of its last expression. */
  results: Display[];
  /** The value of its last expression as text, if that was not `None`. */
  text: string | undefined;
  error: CodeError | null;
}

/** One thing that code displayed, in each of the forms that it has. The others are undefined. */
export class Display implements RichResult {
  readonly main: boolean;
  readonly data: Record<string, unknown>;

  constructor({ main, data }: RichResult) {
    this.main = main;
    this.data = data;
  }

  get text(): string | undefined {
    return this.#string("text/plain");
  }

  get html(): string | undefined {
    return this.#string("text/html");
  }

  get markdown(): string | undefined {
    return this.#string("text/markdown");
  }

  get svg(): string | undefined {
    return this.#string("image/svg+xml");
  }

  get latex(): string | undefined {
    return this.#string("text/latex");
  }

  get json(): unknown {
    return this.data["application/json"];
  }

  get png(): Bytes | undefined {
    return this.#bytes("image/png");
  }

  get jpeg(): Bytes | undefined {
    return this.#bytes("image/jpeg");
  }

  #string(type: string): string | undefined {
    const value = this.data[type];
    return typeof value === "string" ? value : undefined;
  }

  #bytes(type: string): Bytes | undefined {
    const value = this.#string(type);
    return value === undefined ? undefined : fromBase64(value);
  }
}

export async function runCode(
  transport: Transport,
  sandbox: string,
  code: string,
  { onStdout, onStderr, onResult, signal, ...fields }: CodeOptions,
): Promise<Execution> {
  const call = { path: [sandbox], body: { ...fields, code }, signal } as const;
  if (!(onStdout || onStderr || onResult)) return execution(await transport.call("run_code", call));

  const lines = codeLines(transport, prepare("run_code", { ...call, query: { stream: true } }));
  const output = { stdout: "", stderr: "", results: [] as RichResult[] };
  for await (const line of lines) {
    if ("stdout" in line) {
      output.stdout += line.stdout;
      await onStdout?.(line.stdout);
    } else if ("stderr" in line) {
      output.stderr += line.stderr;
      await onStderr?.(line.stderr);
    } else if ("result" in line) {
      output.results.push(line.result);
      await onResult?.(new Display(line.result));
    } else if ("end" in line) {
      return execution({ ...line.end, ...output });
    }
  }
  throw broken("the answer ended before the code");
}

/** The same request replays its lines from the start, so those that have been had are skipped. */
function codeLines(transport: Transport, request: Prepared): AsyncGenerator<CodeLine, void> {
  let had = 0;
  return transport.resuming(async function* () {
    const answer = await transport.send(request);
    let count = 0;
    let end: CodeLine | undefined;
    for await (const line of jsonLines<CodeLine>(answer.body)) {
      if ("error" in line) {
        throw apiError(line.error, { request_id: answer.header("x-request-id") });
      }
      if ("end" in line) {
        end = line;
      } else if (++count > had) {
        had = count;
        yield line;
      }
    }
    if (!end) throw broken("the answer ended before the code");
    yield end;
  }, request.signal);
}

function execution(result: CodeResult): Execution {
  const results = result.results.map((rich) => new Display(rich));
  const text = results.find(({ main }) => main)?.text;
  return { ...result, results, text, error: result.error ?? null };
}

/** A sandbox's contexts. Each has a kernel and variables of its own, and is made at first use. */
export class Contexts {
  readonly #transport: Transport;
  readonly #sandbox: { readonly id: string };

  constructor(transport: Transport, sandbox: { readonly id: string }) {
    this.#transport = transport;
    this.#sandbox = sandbox;
  }

  list(options: ListOptions = {}): Listing<CodeContext> {
    const { id } = this.#sandbox;
    return this.#transport.list("list_contexts", [id], options, (page) => page.contexts);
  }

  /** Raises `KeyboardInterrupt` in the code that is running in it, if any is. */
  interrupt(name = "default", { signal }: CallOptions = {}): Promise<CodeContext> {
    return this.#transport.call("interrupt_context", { path: [this.#sandbox.id, name], signal });
  }

  delete(name: string, { signal }: CallOptions = {}): Promise<void> {
    return this.#transport.delete("delete_context", { path: [this.#sandbox.id, name], signal });
  }
}
