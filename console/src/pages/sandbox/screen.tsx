/** An xterm.js screen, joined to one command's terminal. */

import { FitAddon } from "@xterm/addon-fit";
import { type ITheme, Terminal as Xterm } from "@xterm/xterm";
import type { Command } from "glac";
import { useRef } from "preact/hooks";
import { isAnswer, isGlance } from "../../logic/reports.ts";
import { messageOf } from "../../state/errors.ts";
import { useTask } from "../../state/load.ts";
import { useSession } from "../../state/session.ts";

/** How much of a terminal's past is drawn again on joining it. */
const REPLAYED_BYTES = 1 << 20;
/** xterm.js drops output when it is far behind, so reading waits for it after this much. */
const UNDRAWN_BYTES = 256 << 10;

const THEME: ITheme = {
  background: "#0a0d12",
  foreground: "#dde3ec",
  cursor: "#5cb8f7",
  selectionBackground: "#5cb8f74d",
  black: "#2a313d",
  red: "#f7727c",
  green: "#43d197",
  yellow: "#edb44e",
  blue: "#5ca9f7",
  magenta: "#b89cfa",
  cyan: "#55d0e0",
  white: "#c5ccd8",
  brightBlack: "#717c8e",
  brightRed: "#ff949c",
  brightGreen: "#72e6b5",
  brightYellow: "#f7cd7e",
  brightBlue: "#86c1ff",
  brightMagenta: "#cfbaff",
  brightCyan: "#88e3ef",
  brightWhite: "#ffffff",
};

interface Props {
  sandboxId: string;
  execId: string;
  isAsleep: boolean;
  /** With how it ended, in words. */
  onEnd: (text: string) => void;
  /** The keyboard's way out, since Tab is the guest's. */
  onLeave: () => void;
}

export function Screen(props: Props) {
  const session = useSession();
  const element = useRef<HTMLDivElement>(null);
  const latest = useRef(props);
  latest.current = props;

  useTask((signal) => {
    if (!element.current) return;
    const xterm = openXterm(element.current, signal);
    xterm.attachCustomKeyEventHandler(({ key, ctrlKey, shiftKey }) => {
      const leaves = key === "ArrowUp" && ctrlKey && shiftKey;
      if (leaves) latest.current.onLeave();
      return !leaves;
    });
    // The SDK would keep keys that are typed blind in an outage, and they would run much later.
    const admits = (input: string) =>
      session.online.value && !(latest.current.isAsleep && isGlance(input));
    const command = session.patient.sandboxes.handle(props.sandboxId).commands.handle(props.execId);
    void join(xterm, command, admits, signal)
      .catch(messageOf)
      .then((text) => signal.aborted || latest.current.onEnd(text));
  }, []);

  return (
    <div class="terminal-room">
      <div ref={element} class="terminal-screen" />
    </div>
  );
}

function openXterm(element: HTMLElement, signal: AbortSignal): Xterm {
  const fontFamily = getComputedStyle(element).getPropertyValue("--mono");
  const xterm = new Xterm({
    theme: THEME,
    fontFamily,
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: 5000,
  });
  const fitter = new FitAddon();
  xterm.loadAddon(fitter);
  xterm.open(element);
  fitter.fit();
  xterm.focus();
  const observer = new ResizeObserver(() => fitter.fit());
  observer.observe(element);
  signal.addEventListener("abort", () => {
    observer.disconnect();
    xterm.dispose();
  });
  return xterm;
}

/** Carries output and keys until the command ends. The SDK joins again whenever the socket breaks. */
async function join(
  xterm: Xterm,
  command: Command,
  admits: (input: string) => boolean,
  signal: AbortSignal,
): Promise<string> {
  // Old output may hold queries that were answered long ago. A second answer would be typed at
  // whatever runs now.
  let isReplaying = true;
  const early: (string | Uint8Array)[] = [];
  let send = (input: string | Uint8Array): unknown => early.push(input);
  xterm.onData((input) => admits(input) && !(isReplaying && isAnswer(input)) && send(input));
  xterm.onBinary(
    (input) => admits(input) && send(Uint8Array.from(input, (byte) => byte.charCodeAt(0))),
  );

  const past = (await command.refresh({ signal })).output_bytes;
  isReplaying = past > 0;
  const terminal = await command.attach({ offset: Math.max(0, past - REPLAYED_BYTES), signal });
  terminal.resize(xterm.cols, xterm.rows);
  xterm.onResize(({ cols, rows }) => terminal.resize(cols, rows));
  send = (input) => terminal.write(input);
  early.forEach(send);

  let undrawn = 0;
  for await (const { data, offset } of terminal) {
    undrawn += data.length;
    const drawn = new Promise<void>((resolve) =>
      xterm.write(data, () => {
        undrawn -= data.length;
        isReplaying = offset + data.length < past;
        resolve();
      }),
    );
    if (undrawn > UNDRAWN_BYTES) await drawn;
  }
  return `Exited with code ${(await terminal.wait()).exit_code}`;
}
