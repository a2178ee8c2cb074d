import type { Bytes } from "../bytes.js";
import type { Disk, HttpAnswer, HttpRequest, Platform, SocketListener } from "../platform.js";
import type { Settings } from "../settings.js";
import { KEEPALIVE_MS, type Route, routeTo } from "./agent.js";
import { disk } from "./disk.js";
import { exchange } from "./exchange.js";

const HANDSHAKE_TIMEOUT_MS = 30_000;

export class NodePlatform implements Platform {
  readonly settings: Settings;
  readonly disk: Disk = disk;
  readonly socketsHaveHeaders = true;
  #loading: Promise<Route> | undefined;
  #route: Route | undefined;

  constructor(settings: Settings) {
    this.settings = settings;
  }

  async send(request: HttpRequest): Promise<HttpAnswer> {
    return exchange(await this.#load(), this.settings.url, request);
  }

  async socket({ path, headers, signal }: HttpRequest, listener: SocketListener): Promise<void> {
    const [{ agent }, { WebSocket }] = await Promise.all([this.#load(), import("ws")]);
    signal?.throwIfAborted();
    const options = { agent, headers, handshakeTimeout: HANDSHAKE_TIMEOUT_MS };
    const socket = new WebSocket(this.settings.url + path, options);
    // Keys that have been typed go out before the close does.
    const close = () => socket.close();
    signal?.addEventListener("abort", close);
    socket.on("upgrade", (response) => response.socket.setKeepAlive(true, KEEPALIVE_MS));
    socket.on("open", () => listener.opened({ send: (frame) => socket.send(frame) }));
    socket.on("message", (data: Buffer, isBinary) =>
      listener.received(isBinary ? (data as Bytes) : data.toString()),
    );
    // Every failure is followed by `close`, and the caller finds its cause as a browser must.
    socket.on("error", () => undefined);
    await new Promise((resolve) => socket.once("close", resolve));
    signal?.removeEventListener("abort", close);
  }

  close(): void {
    for (const sockets of Object.values(this.#route?.agent.freeSockets ?? {})) {
      for (const socket of sockets ?? []) socket.destroy();
    }
  }

  async #load(): Promise<Route> {
    this.#loading ??= routeTo(new URL(this.settings.url));
    return (this.#route = await this.#loading);
  }
}
