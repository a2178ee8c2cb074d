// The options of a command, and the forms that its input and output can take.

import { type Bytes, concat, decode, encode, fromBase64, toBase64 } from "../bytes.js";
import type { CommandRequest, Encoding, RunResult } from "../generated/schema.js";
import type { CallOptions } from "../waiting.js";

export interface CommandOptions
  extends CallOptions, Omit<CommandRequest, "command" | "stdin" | "encoding"> {
  /** The command's input. */
  stdin?: string | Uint8Array | null;
  /**
   * How a result holds the output: as text, which is the default, or as bytes. `base64` is the
   * API's form of bytes, and also applies to a `stdin` that is a string.
   */
  encoding?: Encoding | "bytes";
}

export interface OutputCallbacks {
  /** Called with each piece of text as it comes. A promise is waited for. */
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
}

/** A command that has ended, with its output as bytes. */
export interface BytesResult extends Omit<RunResult, "stdout" | "stderr"> {
  stdout: Bytes;
  stderr: Bytes;
}

type Form = CommandOptions["encoding"];

/** The API's two fields for this input and this form of output. */
export function inputFields(
  stdin: CommandOptions["stdin"],
  form: Form,
): Pick<CommandRequest, "stdin" | "encoding"> {
  if (stdin != null && typeof stdin !== "string") {
    return { stdin: toBase64(stdin), encoding: "base64" };
  }
  if (form === "bytes") return { stdin: stdin && toBase64(encode(stdin)), encoding: "base64" };
  return { stdin, encoding: form };
}

export function inputLength({ stdin, encoding }: CommandRequest): number {
  return (encoding === "base64" ? fromBase64 : encode)(stdin ?? "").length;
}

/** Puts a result whose output came in the encoding `sent` into the form that was asked for. */
export function convertResult(
  result: RunResult,
  sent: Encoding | undefined,
  form: Form,
): RunResult | BytesResult {
  if (sent !== "base64" || form === "base64") return result;
  return withOutput(result, [fromBase64(result.stdout)], [fromBase64(result.stderr)], form);
}

export function withOutput(
  end: Omit<RunResult, "stdout" | "stderr">,
  stdout: Bytes[],
  stderr: Bytes[],
  form: Form,
): RunResult | BytesResult {
  if (form === "bytes") return { ...end, stdout: concat(stdout), stderr: concat(stderr) };
  const toText = form === "base64" ? toBase64 : decode;
  return { ...end, stdout: toText(concat(stdout)), stderr: toText(concat(stderr)) };
}
