import type { SandboxInfo, SleepTier } from "glac";
import { count } from "../../logic/format.ts";
import { phaseOf } from "../../logic/phase.ts";
import { integer, text } from "../../logic/values.ts";
import { href, navigate } from "../../state/router.ts";
import { useSession } from "../../state/session.ts";
import { Button } from "../../ui/button.tsx";
import { ask } from "../../ui/dialog.tsx";
import { TextField } from "../../ui/form.tsx";
import { toast } from "../../ui/toast.tsx";
import type { TabProps } from "./tab.ts";

export function Actions({ sandbox, info }: Omit<TabProps, "history">) {
  const { fleet } = useSession();
  const name = info.name ?? info.id;
  const hasStarted = info.status === "running" || info.status === "sleeping";
  const wakes = info.status === "sleeping" ? " This wakes it." : "";
  const put = (info: SandboxInfo) => fleet.put(info.id, info);

  const sleep = (tier?: SleepTier) => sandbox.sleep({ tier }).then(put);

  const restart = () =>
    ask({
      title: `Restart ${name}?`,
      body: "Its processes and terminals end, and it boots again from its disk.",
      action: { name: "Restart", run: () => sandbox.restart().then(put) },
    });

  const snapshot = () =>
    ask({
      title: `Snapshot ${name}`,
      body: (
        <TextField
          name="name"
          label="Name (optional)"
          hint={`Keeps its memory, processes and disk as they are now.${wakes}`}
        />
      ),
      action: {
        name: "Take snapshot",
        run: async (values) => {
          const taken = await sandbox.snapshot({ name: text(values, "name") });
          toast(`Took the snapshot ${taken.name ?? taken.id}`);
        },
      },
    });

  const fork = () =>
    ask({
      title: `Fork ${name}`,
      body: (
        <TextField
          name="count"
          label="Copies"
          inputMode="numeric"
          defaultValue="1"
          hint={`Each carries on from this instant, with its processes running.${wakes}`}
        />
      ),
      action: {
        name: "Fork",
        run: async (values) => {
          const forks = await sandbox.fork({ count: integer(values, "count") });
          for (const fork of forks) put(fork.info);
          toast(`Made ${count(forks.length, "copy", "copies")} of ${name}`);
          navigate(href(forks.length === 1 ? `sandboxes/${forks[0]?.id}` : "sandboxes"));
        },
      },
    });

  const remove = () =>
    ask({
      title: `Delete ${name}?`,
      body: "Its processes end and its disk is erased. This cannot be undone. Its snapshots and forks stay.",
      action: {
        name: "Delete sandbox",
        danger: true,
        run: async () => {
          const page = location.pathname;
          await sandbox.delete();
          toast(`Deleted ${name}`);
          // Stopping can take a while, in which its page may have been left.
          if (location.pathname === page) navigate(href("sandboxes"));
          fleet.put(info.id, undefined);
        },
      },
    });

  const isPaused = phaseOf(info) === "paused";
  return (
    <>
      <Button
        icon="moon"
        disabled={info.status !== "running" && !isPaused}
        onClick={() => sleep(isPaused ? "saved" : undefined)}
      >
        {isPaused ? "Save memory" : "Sleep"}
      </Button>
      <Button icon="restart" disabled={info.status === "starting"} onClick={restart}>
        Restart
      </Button>
      <Button icon="camera" disabled={!hasStarted} onClick={snapshot}>
        Snapshot
      </Button>
      <Button icon="fork" disabled={!hasStarted} onClick={fork}>
        Fork
      </Button>
      <Button icon="trash" label="Delete" onClick={remove} />
    </>
  );
}
