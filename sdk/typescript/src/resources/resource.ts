import type { Transport } from "../http/transport.js";

/** A group of the client's calls. */
export abstract class Resource {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Not a plain field, which would put the key in the output of `console.log`. */
  protected get transport(): Transport {
    return this.#transport;
  }
}
