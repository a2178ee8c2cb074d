import type { Exec } from "glac";
import { bytes, commandLine, duration, SECOND } from "../../logic/format.ts";
import { required } from "../../logic/values.ts";
import { useLoad } from "../../state/load.ts";
import { href, useParameter } from "../../state/router.ts";
import { Button } from "../../ui/button.tsx";
import { Form, InlineField, Submit } from "../../ui/form.tsx";
import { Ago, Badge } from "../../ui/marks.tsx";
import { Await, Empty } from "../../ui/states.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import { Output } from "./output.tsx";
import type { TabProps } from "./tab.ts";

export function commandName({ command }: Exec): string {
  return command ? commandLine(command) : "Shell";
}

function Result({ exec: { status, exit_code, signal, timed_out } }: { exec: Exec }) {
  if (status === "running") return <Badge tone="running">Running</Badge>;
  if (status === "lost") return <Badge tone="failed">Lost</Badge>;
  if (timed_out) return <Badge tone="failed">Timed out</Badge>;
  if (signal) return <Badge tone="failed">Signal {signal}</Badge>;
  return (
    <Badge tone={exit_code === 0 ? "disk" : "failed"} icon={exit_code === 0 ? "check" : "close"}>
      Exit {exit_code}
    </Badge>
  );
}

export function CommandsTab({ sandbox, info }: TabProps) {
  const [chosenId, choose] = useParameter("command");
  const execs = useLoad(
    async (signal) =>
      (await sandbox.commands.list({ signal }).all()).map(({ info }) => info).reverse(),
    [],
    2 * SECOND,
  );
  const chosen = execs.value?.find(({ id }) => id === chosenId);

  const run = async (values: FormData) => {
    choose((await sandbox.exec(required(values, "command", "Enter a command"))).id);
    execs.reload();
  };
  const kill = (id: string, signal: string) =>
    sandbox.commands.handle(id).kill(signal).then(execs.reload);

  const columns: Column<Exec>[] = [
    {
      name: "Command",
      cell: (exec) => (
        <div class="row">
          <a
            class="row-link mono clip"
            href={href(`sandboxes/${info.id}/commands`, { command: exec.id })}
            aria-current={exec.id === chosenId || undefined}
          >
            {commandName(exec)}
          </a>
          {(exec.service || exec.tty) && (
            <span class="chip soft">{exec.service ? "service" : "terminal"}</span>
          )}
        </div>
      ),
    },
    { name: "Result", width: 120, cell: (exec) => <Result exec={exec} /> },
    {
      name: "Took",
      needs: "medium",
      width: 90,
      end: true,
      cell: ({ duration_ms }) => duration_ms != null && duration(duration_ms),
    },
    {
      name: "Output",
      needs: "wide",
      width: 100,
      end: true,
      cell: (exec) => bytes(exec.output_bytes),
    },
    {
      name: "Started",
      needs: "medium",
      width: 110,
      end: true,
      cell: (exec) => <Ago at={exec.started_at} />,
    },
  ];

  return (
    <>
      <Form label="Run a command" onSubmit={run} clears>
        <InlineField name="command" label="Command" placeholder="A shell command, run as root" mono>
          <Submit icon="play">{info.status === "sleeping" ? "Wake and run" : "Run"}</Submit>
        </InlineField>
      </Form>
      {chosen && (
        <section class="card" aria-label="Output">
          <header>
            <h2 class="mono clip" title={commandName(chosen)}>
              {commandName(chosen)}
            </h2>
            <div class="row">
              <Result exec={chosen} />
              {chosen.status === "running" && (
                <>
                  <Button small onClick={() => kill(chosen.id, "SIGTERM")}>
                    Stop
                  </Button>
                  <Button small onClick={() => kill(chosen.id, "SIGKILL")}>
                    Kill
                  </Button>
                </>
              )}
              <Button
                small
                kind="quiet"
                icon="close"
                label="Close the output"
                onClick={() => choose("")}
              />
            </div>
          </header>
          <Output key={chosen.id} sandboxId={info.id} exec={chosen} onEnd={execs.reload} />
        </section>
      )}
      <Await loaded={execs}>
        {(rows) => (
          <div class="card">
            {rows.length > 0 ? (
              <Table
                label="Commands"
                columns={columns}
                rows={rows}
                keyOf={({ id }) => id}
                pageSize={20}
              />
            ) : (
              <Empty icon="play" title="No commands yet">
                Those that are run here, by the CLI or by an SDK are listed with their output.
              </Empty>
            )}
          </div>
        )}
      </Await>
    </>
  );
}
