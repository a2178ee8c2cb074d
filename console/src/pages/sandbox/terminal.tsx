/** A sandbox's terminals. They outlive the page, which comes back to the one that it last showed. */

import type { Exec } from "glac";
import { useEffect, useRef, useState } from "preact/hooks";
import { SECOND, secondOfDay } from "../../logic/format.ts";
import { useCell } from "../../state/cell.ts";
import { useLoad } from "../../state/load.ts";
import { useSession } from "../../state/session.ts";
import { keep, recall } from "../../state/storage.ts";
import { Button } from "../../ui/button.tsx";
import { Await, Empty, Loading } from "../../ui/states.tsx";
import { toastError } from "../../ui/toast.tsx";
import { commandName } from "./commands.tsx";
import { Screen } from "./screen.tsx";
import type { TabProps } from "./tab.ts";

export function TerminalTab({ sandbox, info }: TabProps) {
  const load = async (signal: AbortSignal) => {
    const commands = await sandbox.commands.list({ signal }).all();
    return commands
      .map(({ info }) => info)
      .filter(({ tty, status }) => tty && status === "running");
  };
  const running = useLoad(load, [], 3 * SECOND);
  return (
    <Await loaded={running}>
      {(execs) => (
        <Terminals sandbox={sandbox} info={info} running={execs} reload={running.reload} />
      )}
    </Await>
  );
}

interface Props extends Omit<TabProps, "history"> {
  running: Exec[];
  reload: () => void;
}

function Terminals({ sandbox, info, running, reload }: Props) {
  const online = useCell(useSession().online);
  const memory = `terminal.${info.id}`;
  const isAsleep = info.status === "sleeping";
  const [shown, setShown] = useState(() =>
    running.find(({ id }) => id === recall("sessionStorage", memory)),
  );
  const [ending, setEnding] = useState<string>();
  const add = useRef<HTMLDivElement>(null);

  const show = (exec: Exec) => {
    keep("sessionStorage", memory, exec.id);
    if (exec.id === shown?.id) return;
    setEnding(undefined);
    setShown(exec);
  };
  const start = async () => {
    show((await sandbox.commands.start(undefined, { tty: { cols: 80, rows: 24 } })).info);
    reload();
  };

  // A shell starts unasked only where it wakes nothing, and where there is none to come back to.
  const [isStarting, setStarting] = useState(!isAsleep && running.length === 0);
  useEffect(() => {
    if (isStarting)
      void start()
        .catch(toastError)
        .finally(() => setStarting(false));
  }, []);

  const end = (text: string) => {
    setEnding(text);
    reload();
  };
  const state = () => {
    if (ending) return { tone: "none", text: ending };
    if (!online) return { tone: "starting", text: "Reconnecting…" };
    return isAsleep
      ? { tone: "paused", text: "Asleep. Any key wakes it." }
      : { tone: "running", text: "Connected" };
  };
  const tabs = !shown || running.some(({ id }) => id === shown.id) ? running : [...running, shown];

  return (
    <section class="terminal-frame" aria-label="Terminal">
      {tabs.length > 0 && (
        <header>
          <nav aria-label="Terminals">
            {tabs.map((exec) => (
              <Button
                key={exec.id}
                small
                kind="quiet"
                icon="terminal"
                pressed={exec.id === shown?.id}
                onClick={() => show(exec)}
              >
                <span class="clip">{commandName(exec)}</span>
                <span class="faint">{secondOfDay(Date.parse(exec.started_at))}</span>
              </Button>
            ))}
          </nav>
          <div ref={add} class="row push">
            <Button small kind="quiet" icon="plus" onClick={start}>
              New shell
            </Button>
          </div>
        </header>
      )}
      {shown ? (
        <>
          <Screen
            key={shown.id}
            sandboxId={info.id}
            execId={shown.id}
            isAsleep={isAsleep}
            onEnd={end}
            onLeave={() => add.current?.querySelector("button")?.focus()}
          />
          <footer>
            <span class="dot" data-tone={state().tone} />
            <span role="status">{state().text}</span>
            <span class="faint push keys">
              <kbd>Ctrl</kbd> <kbd>Shift</kbd> <kbd>↑</kbd> leaves the terminal
            </span>
          </footer>
        </>
      ) : isStarting ? (
        <Loading />
      ) : (
        <Empty
          icon={isAsleep ? "moon" : "terminal"}
          title={isAsleep ? "This sandbox is asleep" : "No terminal is open here"}
          action={
            <Button kind="primary" onClick={start}>
              {isAsleep ? "Wake it and start a shell" : "Start a shell"}
            </Button>
          }
        >
          {running.length > 0
            ? "Join one of its terminals above, or start another."
            : "A shell lasts through sleep, and after you leave this page."}
        </Empty>
      )}
    </section>
  );
}
