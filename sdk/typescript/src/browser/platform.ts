// The way to a server from a web page: `fetch` and `WebSocket`.

import { type Bytes, iterate } from "../bytes.js";
import { broken, GlacError, unreachable } from "../errors.js";
import type {
  Disk,
  HttpAnswer,
  HttpRequest,
  Platform,
  SocketListener,
  Source,
} from "../platform.js";
import type { Settings } from "../settings.js";

function noDisk(): never {
  const message = "a browser has no local paths; give a Blob, or use `files.write` or `files.read`";
  throw new GlacError("unsupported", message);
}

export class BrowserPlatform implements Platform {
  readonly settings: Settings;
  readonly disk: Disk = { read: noDisk, walk: noDisk, save: noDisk };
  readonly socketsHaveHeaders = false;
  #hasAnswered = false;

  constructor(settings: Settings) {
    this.settings = settings;
  }

  async send({ method, path, headers, body, signal }: HttpRequest): Promise<HttpAnswer> {
    const { url } = this.settings;
    // Chromium holds a GET back behind another of the same URL, unless neither uses the cache.
    const options = { method, headers, signal, cache: "no-store", redirect: "manual" } as const;
    const content = body && ((body.whole as Bytes | Blob | undefined) ?? (await gather(body)));
    let response: Response;
    try {
      response = await fetch(url + path, { ...options, body: content });
    } catch (error) {
      signal?.throwIfAborted();
      // A page is not told whether its request left, so with a known server it may have.
      throw this.#hasAnswered ? broken(error) : unreachable(url, error);
    }
    this.#hasAnswered = true;
    return {
      status: response.status,
      header: (name) => response.headers.get(name),
      body: chunks(response, signal),
    };
  }

  socket({ path, signal }: HttpRequest, listener: SocketListener): Promise<void> {
    signal?.throwIfAborted();
    const socket = new WebSocket(this.settings.url.replace(/^http/, "ws") + path);
    const close = () => socket.close();
    signal?.addEventListener("abort", close);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => listener.opened({ send: (frame) => socket.send(frame) });
    socket.onmessage = ({ data }: MessageEvent<ArrayBuffer | string>) =>
      listener.received(typeof data === "string" ? data : new Uint8Array(data));
    return new Promise((resolve) => {
      socket.onclose = () => {
        signal?.removeEventListener("abort", close);
        resolve();
      };
    });
  }

  close(): void {
    // The browser owns the connections.
  }
}

/** Browsers cannot stream a request over HTTP/1.1. A Blob, at least, they may keep on disk. */
async function gather(source: Source): Promise<Blob> {
  const parts = [];
  for await (const chunk of source.chunks()) parts.push(new Blob([chunk as Bytes]));
  return new Blob(parts);
}

async function* chunks(response: Response, signal?: AbortSignal): AsyncGenerator<Bytes, void> {
  try {
    if (response.body) yield* iterate(response.body);
  } catch (error) {
    signal?.throwIfAborted();
    throw broken(error);
  }
}
