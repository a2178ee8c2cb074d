import { ConnectionError, GlacError } from "glac";
import { sentence } from "../logic/format.ts";
import { FieldError } from "../logic/values.ts";

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof GlacError && error.code === code;
}

export function fieldOf(error: unknown): string | undefined {
  return error instanceof GlacError || error instanceof FieldError
    ? (error.field ?? undefined)
    : undefined;
}

/** With `atField`, it leaves out the name of the field that the API's messages begin with. */
export function messageOf(error: unknown, atField = false): string {
  if (error instanceof ConnectionError)
    return "The server did not answer. Check that it is running, and try again.";
  const message = error instanceof Error ? error.message : String(error);
  return sentence(atField ? message.replace(/^`[^`]*`: /, "") : message);
}
