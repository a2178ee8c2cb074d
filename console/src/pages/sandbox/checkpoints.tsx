/** How a sandbox's checkpoints stand, and turning them on and off. */

import type { Checkpoint, CheckpointRequest } from "glac";
import { bytes, duration, SECOND, sentence } from "../../logic/format.ts";
import { integer } from "../../logic/values.ts";
import { useSession } from "../../state/session.ts";
import { Button } from "../../ui/button.tsx";
import { ask } from "../../ui/dialog.tsx";
import { TextField } from "../../ui/form.tsx";
import { Card, Facts } from "../../ui/layout.tsx";
import { Ago } from "../../ui/marks.tsx";
import { Notice } from "../../ui/states.tsx";
import type { TabProps } from "./tab.ts";

const EVERY = "checkpoint.every_seconds";

export function CheckpointsCard({ sandbox, info }: Omit<TabProps, "history">) {
  const { fleet } = useSession();
  const { checkpoint } = info;
  const name = info.name ?? info.id;
  const save = async (checkpoint: CheckpointRequest | null) =>
    fleet.put(info.id, await sandbox.update({ checkpoint }));

  const edit = () =>
    ask({
      title: `Checkpoints of ${name}`,
      body: (
        <TextField
          name={EVERY}
          label="Seconds between checkpoints"
          inputMode="numeric"
          placeholder="10"
          defaultValue={checkpoint?.every_seconds.toString()}
          hint="From 1 to 600. If its host is lost, so is all that happened after the newest."
        />
      ),
      action: { name: "Save", run: (values) => save({ every_seconds: integer(values, EVERY) }) },
    });
  const turnOff = () =>
    ask({
      title: `Turn off the checkpoints of ${name}?`,
      body: "They are removed, so its processes will not outlast the loss of its host.",
      action: { name: "Turn off", danger: true, run: () => save(null) },
    });

  const actions = (
    <div class="row">
      <Button small onClick={edit}>
        {checkpoint ? "Change" : "Turn on"}
      </Button>
      {checkpoint && (
        <Button small onClick={turnOff}>
          Turn off
        </Button>
      )}
    </div>
  );
  return (
    <Card title="Checkpoints" aside={actions}>
      {checkpoint?.error && <Notice kind="error">{sentence(checkpoint.error)}</Notice>}
      {checkpoint ? (
        <Facts facts={checkpointFacts(checkpoint)} />
      ) : (
        <p class="card-body soft">
          Off. With checkpoints, it carries on with its processes if its host reboots or is lost.
        </p>
      )}
    </Card>
  );
}

function checkpointFacts({ every_seconds, last_at, behind_seconds, stored_bytes }: Checkpoint) {
  return {
    Every: `${duration(every_seconds * SECOND)} while awake`,
    Last: last_at ? <Ago at={last_at} /> : <span class="faint">None yet</span>,
    Behind: behind_seconds != null && duration(behind_seconds * SECOND),
    Stored: last_at && bytes(stored_bytes),
  };
}
