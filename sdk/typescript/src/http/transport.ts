// Sending calls, as often as it takes and is safe, and reading their answers.

import { type Bytes, collect, decode } from "../bytes.js";
import { apiError, badAnswer, broken, type GlacError, hasCode } from "../errors.js";
import type { ErrorBody } from "../generated/schema.js";
import type { HttpAnswer, HttpRequest, Platform, SocketListener } from "../platform.js";
import type { CallOptions } from "../waiting.js";
import { parseObject, tryObject } from "./lines.js";
import { Listing } from "./listing.js";
import { type Answer, type Call, type Operation, prepare } from "./request.js";
import { type Repeat, Retry } from "./retry.js";

const LARGEST_PAGE = 1000;

/** Each attempt at an upload may send gigabytes, so time alone is no bound on how many to make. */
const MOST_BROKEN_UPLOADS = 3;

export interface ListOptions extends CallOptions {
  /** How many to fetch at a time. Default: 1,000, which is the most. */
  limit?: number;
}

export class Transport {
  readonly platform: Platform;
  readonly #patienceMs: number;
  #serverSeen = false;

  constructor(platform: Platform, patienceMs: number) {
    this.platform = platform;
    this.#patienceMs = patienceMs;
  }

  retry(repeat: Repeat): Retry {
    return new Retry(repeat, this.#patienceMs, this.#serverSeen);
  }

  /** One attempt, up to the headers of a successful answer. */
  async send(request: HttpRequest): Promise<HttpAnswer> {
    request.signal?.throwIfAborted();
    const answer = await this.platform.send(this.#authorised(request));
    this.#serverSeen = true;
    if (answer.status >= 200 && answer.status < 300) return answer;
    throw refusal(answer, decode(await collect(answer.body)));
  }

  /** One WebSocket, until it closes. */
  socket(request: HttpRequest, listener: SocketListener): Promise<void> {
    return this.platform.socket(this.#authorised(request), listener);
  }

  /** Sends a call and reads its JSON answer. */
  async call<Name extends Operation>(name: Name, call: Call<Name>): Promise<Answer<Name>> {
    return parseObject(decode(await this.bytes(name, call)));
  }

  /** The same, for an answer that is not JSON. */
  async bytes<Name extends Operation>(name: Name, call: Call<Name>): Promise<Bytes> {
    const request = prepare(name, call);
    const retry = this.retry(request.repeat);
    for (let breaks = 0; ;) {
      try {
        return await collect((await this.send(request)).body);
      } catch (error) {
        if (hasCode(error, "connection_broken")) breaks++;
        if (call.content && (!call.content.repeatable || breaks === MOST_BROKEN_UPLOADS))
          throw error;
        await retry.after(error, call.signal);
      }
    }
  }

  /**
   * Sends a call whose answer tells nothing. `ifDone` is the code that a second attempt may get
   * because the first was carried out.
   */
  async perform<Name extends Operation>(
    name: Name,
    call: Call<Name>,
    ifDone: string,
  ): Promise<void> {
    const request = prepare(name, call);
    const retry = this.retry(request.repeat);
    for (;;) {
      try {
        await collect((await this.send(request)).body);
        return;
      } catch (error) {
        if (retry.perhapsDone && hasCode(error, ifDone)) return;
        await retry.after(error, call.signal);
      }
    }
  }

  delete<Name extends Operation>(name: Name, call: Call<Name>): Promise<void> {
    return this.perform(name, call, "not_found");
  }

  list<Name extends Operation, T>(
    name: Name,
    path: Call<Name>["path"],
    { signal, limit = LARGEST_PAGE, ...filters }: ListOptions & Partial<Call<Name>["query"]>,
    items: (page: Answer<Name>) => T[],
  ): Listing<T> {
    return new Listing(async (cursor) => {
      const query = { ...filters, limit, ...(cursor && { cursor }) } as Call<Name>["query"];
      const page = await this.call(name, { path, query, signal });
      const { next_cursor } = page as { next_cursor?: string | null };
      return { items: items(page), next_cursor };
    });
  }

  /**
   * A stream over as many connections as it takes. `attempt` is called for each of them, and must
   * begin after the last item that it gave.
   */
  async *resuming<T, Last>(
    attempt: () => AsyncIterator<T, Last>,
    signal?: AbortSignal,
  ): AsyncGenerator<T, Last> {
    const retry = this.retry("harmless");
    for (;;) {
      const items = attempt();
      try {
        for (;;) {
          signal?.throwIfAborted();
          const next = await items.next();
          if (next.done) return next.value;
          retry.progressed();
          yield next.value;
        }
      } catch (error) {
        await retry.after(error, signal);
      } finally {
        await items.return?.();
      }
    }
  }

  #authorised(request: HttpRequest): HttpRequest {
    const authorization = `Bearer ${this.platform.settings.key}`;
    return { ...request, headers: { ...request.headers, authorization } };
  }
}

function refusal(answer: HttpAnswer, body: string): GlacError {
  const { status } = answer;
  const details = { status, request_id: answer.header("x-request-id") };
  const { error } = (tryObject(body) ?? {}) as Partial<ErrorBody>;
  if (typeof error?.code === "string") {
    const seconds = Number.parseInt(answer.header("retry-after") ?? "", 10);
    return apiError(error, { ...details, retry_after_ms: seconds >= 0 ? seconds * 1000 : null });
  }
  // A reverse proxy says this while the server behind it restarts.
  if (status >= 502 && status <= 504) return broken(`a proxy answered with status ${status}`);
  return badAnswer(`status ${status}`, details);
}
