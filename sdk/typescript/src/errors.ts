import type { ErrorCode, ErrorInfo } from "./generated/schema.js";

/** What an error may tell beside its code and message. */
export interface ErrorDetails {
  retryable?: boolean;
  field?: string | null;
  status?: number | null;
  request_id?: string | null;
  retry_after_ms?: number | null;
  cause?: unknown;
}

/** Any failure of Glac's. An aborted call throws its signal's reason instead. */
export class GlacError extends Error {
  override name = "GlacError";
  /** One of the API's codes, or of the SDK's own. */
  readonly code: ErrorCode;
  /** Whether the same call may succeed later. The SDK has already tried for `patienceMs`. */
  readonly retryable: boolean;
  /** The field of the request that is at fault. */
  readonly field: string | null;
  /** The HTTP status. A failure in the middle of a stream has none. */
  readonly status: number | null;
  /** Finds the call in the server's log. */
  readonly request_id: string | null;
  /** How long the server asked to be left alone. */
  readonly retry_after_ms: number | null;

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    super(message, "cause" in details ? { cause: details.cause } : undefined);
    this.code = code;
    this.retryable = details.retryable ?? false;
    this.field = details.field ?? null;
    this.status = details.status ?? null;
    this.request_id = details.request_id ?? null;
    this.retry_after_ms = details.retry_after_ms ?? null;
  }
}

/** The server refused the call. */
export class ApiError extends GlacError {
  override name = "ApiError";
}

/** There is no such object or file. */
export class NotFoundError extends ApiError {
  override name = "NotFoundError";
}

/** The key is unknown, or does not cover the call. */
export class AuthError extends ApiError {
  override name = "AuthError";
}

/**
 * The server did not answer. With the code `unreachable` the call was not sent, and with
 * `connection_broken` it may or may not have been carried out.
 */
export class ConnectionError extends GlacError {
  override name = "ConnectionError";
}

export function apiError(error: ErrorInfo, details: ErrorDetails = {}): ApiError {
  const { code, message, retryable, field } = error;
  const all = { ...details, retryable, field };
  if (code === "not_found") return new NotFoundError(code, message, all);
  if (code === "unauthorized" || code === "forbidden") return new AuthError(code, message, all);
  return new ApiError(code, message, all);
}

export function unreachable(url: string, cause: unknown): ConnectionError {
  const remedy = "start it with `glac serve`, or check its URL";
  const message = `cannot reach the server at ${url} (${describe(cause)}); ${remedy}`;
  return new ConnectionError("unreachable", message, { retryable: true, cause });
}

export function broken(cause: unknown): ConnectionError {
  const message = `the connection to the server broke: ${describe(cause)}`;
  return new ConnectionError("connection_broken", message, { cause });
}

export function badAnswer(what: string, details?: ErrorDetails): GlacError {
  const message = `the answer is not one of Glac's (${what}); check the server's URL`;
  return new GlacError("bad_answer", message, details);
}

export function invalidArgument(message: string): GlacError {
  return new GlacError("invalid_argument", message);
}

export function hasCode(error: unknown, code: ErrorCode): error is GlacError {
  return error instanceof GlacError && error.code === code;
}

/** The call's answer, or undefined if it is refused with this code. */
export async function unless<T>(code: ErrorCode, call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasCode(error, code)) return undefined;
    throw error;
  }
}

function describe(cause: unknown): string {
  // A host with several addresses fails with one error for each, under an empty message.
  if (cause instanceof AggregateError) return describe(cause.errors[0]);
  return cause instanceof Error ? cause.message : String(cause);
}
