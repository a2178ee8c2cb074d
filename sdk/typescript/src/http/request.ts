// Turning a call of an operation into an HTTP request.

import { toSource } from "../content.js";
import { invalidArgument } from "../errors.js";
import { type Operations, ROUTES } from "../generated/operations.js";
import type { HttpRequest, Source } from "../platform.js";
import type { Repeat } from "./retry.js";

export type Operation = keyof Operations;
export type Query<Name extends Operation> = Operations[Name]["query"];
export type Answer<Name extends Operation> = Operations[Name]["answer"];

export interface Call<Name extends Operation> {
  /** The ids and names in the route, in order. */
  path: Readonly<Operations[Name]["path"]>;
  query?: Query<Name>;
  body?: Operations[Name]["body"];
  /** A body that is not JSON. */
  content?: Source;
  headers?: Record<string, string>;
  /** Default: a POST is harmless if it takes an idempotency key, and any other method always. */
  repeat?: Repeat;
  signal?: AbortSignal;
}

/** A request that can be sent as often as `repeat` allows. */
export interface Prepared extends HttpRequest {
  repeat: Repeat;
}

export function prepare<Name extends Operation>(name: Name, call: Call<Name>): Prepared {
  const [method, route, keyed] = ROUTES[name] as readonly [string, string, "keyed"?];
  const segments: string[] = [...call.path];
  const path = route.replace(/\{\w+\}/g, () => segment(segments.shift())) + search(call.query);

  const headers = { ...call.headers };
  if (keyed) headers["idempotency-key"] = randomKey();
  let body = call.content;
  if (body) {
    headers["content-type"] = "application/octet-stream";
  } else if (call.body !== undefined) {
    headers["content-type"] = "application/json";
    body = toSource(JSON.stringify(call.body, refuseNonFinite));
  }
  const repeat = call.repeat ?? (method !== "POST" || keyed ? "harmless" : "if_refused");
  return { method, path, headers, body, repeat, signal: call.signal };
}

function segment(value: unknown): string {
  // Dots would vanish from the path, and the call would go to another route.
  if (typeof value !== "string" || /^\.{0,2}$|\p{Surrogate}/u.test(value)) {
    throw invalidArgument(`${JSON.stringify(value)} is no id or name`);
  }
  return encodeURIComponent(value);
}

function search(query: object = {}): string {
  const pairs = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value != null) pairs.append(name, String(value));
  }
  const text = pairs.toString();
  return text && `?${text}`;
}

/** JSON would turn such a number into `null`, which means "none" or "never". */
function refuseNonFinite(key: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw invalidArgument(`\`${key}\` is ${value}; give a finite number, or null for none`);
  }
  return value;
}

/** A page that is served over plain HTTP has no `crypto.randomUUID`. */
function randomKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
