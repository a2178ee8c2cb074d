// The X desktop of the image `glac/desktop`, driven through its program `glac-desktop`.

import { type Bytes, decode } from "../bytes.js";
import { GlacError } from "../errors.js";
import type { CreateToken } from "../generated/schema.js";
import type { CallOptions } from "../waiting.js";
import type { Sandbox } from "./sandbox.js";

const VIEWER_PORT = 6080;
const NOT_FOUND = 127;

export interface ClickOptions extends CallOptions {
  /** Default: `left`. */
  button?: "left" | "middle" | "right";
  /** 2 is a double click. Default: 1. */
  count?: number;
}

export type ScrollDirection = "up" | "down" | "left" | "right";

/** A sandbox's screen, pointer and keyboard. Positions are pixels from the top left. */
export class Desktop {
  readonly sandbox: Sandbox;

  constructor(sandbox: Sandbox) {
    this.sandbox = sandbox;
  }

  /** Makes sure that the desktop is up. Every other call does so too. */
  async start(options?: CallOptions): Promise<void> {
    await this.#run(["start"], options);
  }

  async size(options?: CallOptions): Promise<{ width: number; height: number }> {
    const [width, height] = decode(await this.#run(["size"], options)).split(" ");
    return { width: Number(width), height: Number(height) };
  }

  /** The whole screen, as a PNG. */
  screenshot(options?: CallOptions): Promise<Bytes> {
    return this.#run(["screenshot"], options);
  }

  async move(x: number, y: number, options?: CallOptions): Promise<void> {
    await this.#run(["move", x, y], options);
  }

  async click(x: number, y: number, options: ClickOptions = {}): Promise<void> {
    await this.#run(["click", x, y, options.button ?? "left", options.count ?? 1], options);
  }

  /** Moves from the first position to the second with the left button down. */
  async drag(x1: number, y1: number, x2: number, y2: number, options?: CallOptions): Promise<void> {
    await this.#run(["drag", x1, y1, x2, y2], options);
  }

  /** Turns the wheel at a position, by `amount` notches. */
  async scroll(
    x: number,
    y: number,
    direction: ScrollDirection,
    amount = 3,
    options?: CallOptions,
  ): Promise<void> {
    await this.#run(["scroll", x, y, direction, amount], options);
  }

  /** Types text into the window that has the focus. */
  async type(text: string, options?: CallOptions): Promise<void> {
    await this.#run(["type"], options, text);
  }

  /** Presses one key or several in turn, by their X names, such as `Return` or `ctrl+l`. */
  async press(keys: string | string[], options?: CallOptions): Promise<void> {
    await this.#run(["press", keys].flat(), options);
  }

  /** Starts a program, such as `xterm` or `["browser", url]`, and waits for its window. */
  async launch(program: string | string[], options?: CallOptions): Promise<void> {
    await this.#run(["launch", program].flat(), options);
  }

  /** A link that shows the desktop in a browser. An open viewer keeps the sandbox awake. */
  async viewerUrl(
    options: CallOptions & Pick<CreateToken, "expires_in_seconds"> = {},
  ): Promise<string> {
    const { signal } = options;
    await this.start({ signal });
    const { awake_ports = [] } = await this.sandbox.refresh({ signal });
    if (!awake_ports.includes(VIEWER_PORT)) {
      await this.sandbox.update({ awake_ports: [...awake_ports, VIEWER_PORT], signal });
    }
    return this.sandbox.url(VIEWER_PORT, { ...options, token: true });
  }

  async #run(
    words: (string | number)[],
    { signal }: CallOptions = {},
    stdin?: string,
  ): Promise<Bytes> {
    // A position that was scaled from a smaller picture is seldom whole.
    const args = words.map((word) => (typeof word === "number" ? String(Math.round(word)) : word));
    const options = { stdin, signal, encoding: "bytes" } as const;
    const { exit_code, stdout, stderr } = await this.sandbox.run(
      ["glac-desktop", ...args],
      options,
    );
    if (exit_code === 0) return stdout;
    if (exit_code === NOT_FOUND) {
      const message = "this sandbox has no desktop; create it from the image glac/desktop";
      throw new GlacError("wrong_image", message);
    }
    const cause = decode(stderr).trim() || `it exited with ${exit_code}`;
    throw new GlacError("desktop_failed", `the desktop's \`${args[0]}\` failed: ${cause}`);
  }
}
