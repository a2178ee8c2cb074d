// One request and its answer, over `node:http`. Node's `fetch` will not do: it gives up on an
// answer after five minutes, and keeps a streamed body in memory.

import { setMaxListeners } from "node:events";
import type { ClientRequest, IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Bytes } from "../bytes.js";
import { broken, GlacError, unreachable } from "../errors.js";
import type { HttpAnswer, HttpRequest, Source } from "../platform.js";
import { deferred } from "../waiting.js";
import { KEEPALIVE_MS, type Route } from "./agent.js";
import { lend } from "./lend.js";

const CONNECT_TIMEOUT_MS = 10_000;

export async function exchange(
  route: Route,
  url: string,
  { method, path, headers, body, borrows, signal }: HttpRequest,
): Promise<HttpAnswer> {
  signal?.throwIfAborted();
  const request = route.request(url + path, { method, headers, agent: route.agent });
  const isConnected = watchConnection(request);
  // The option `signal` would stay on the socket, and end a later call that reuses it.
  const abort = () => request.destroy();
  // Node would warn of a leak when more than ten calls share a signal.
  if (signal) setMaxListeners(0, signal);
  signal?.addEventListener("abort", abort);
  request.once("close", () => signal?.removeEventListener("abort", abort));

  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request.once("response", resolve);
      request.on("error", (error) =>
        reject(isConnected() ? broken(error) : unreachable(url, error)),
      );
      // A failure to read the source is the caller's own, and is thrown as it is.
      sendBody(request, body).catch(reject);
    });
    const status = response.statusCode ?? 0;
    return {
      status,
      header: (name) => response.headers[name]?.toString() ?? null,
      body: chunks(request, borrows && status < 300 ? lend(response) : response, signal),
    };
  } catch (error) {
    request.destroy();
    signal?.throwIfAborted();
    throw error;
  }
}

/** Gives a function that tells whether any of the request can have reached the server. */
function watchConnection(request: ClientRequest): () => boolean {
  let isConnected = false;
  request.once("socket", (socket: Socket) => {
    if (!request.reusedSocket) socket.setKeepAlive(true, KEEPALIVE_MS);
    isConnected = !socket.connecting;
    if (isConnected) return;
    const giveUp = () => request.destroy(new Error(`no connection in ${CONNECT_TIMEOUT_MS} ms`));
    const timer = setTimeout(giveUp, CONNECT_TIMEOUT_MS);
    request.once("close", () => clearTimeout(timer));
    socket.once("encrypted" in socket ? "secureConnect" : "connect", () => {
      isConnected = true;
      clearTimeout(timer);
    });
  });
  return () => isConnected;
}

async function sendBody(request: ClientRequest, body?: Source): Promise<void> {
  if (!body || body.whole instanceof Uint8Array) return void request.end(body?.whole);
  let written = deferred();
  request.once("close", () => written.resolve());
  for await (const chunk of body.chunks()) {
    if (request.destroyed) return;
    // Waiting for each chunk keeps memory flat, and lets the source use its buffer again.
    written = deferred();
    request.write(chunk, written.resolve);
    await written.promise;
  }
  request.end();
}

async function* chunks(
  request: ClientRequest,
  body: AsyncIterable<Bytes>,
  signal?: AbortSignal,
): AsyncGenerator<Bytes, void> {
  try {
    yield* body;
  } catch (error) {
    signal?.throwIfAborted();
    throw error instanceof GlacError ? error : broken(error);
  } finally {
    // The server has answered without waiting for the rest of the upload.
    if (!request.writableEnded) request.destroy();
  }
}
