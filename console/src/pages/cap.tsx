/** The project's monthly spend cap. */

import type { Project } from "glac";
import { usd } from "../logic/format.ts";
import { decimal } from "../logic/values.ts";
import { useCell } from "../state/cell.ts";
import { useSession } from "../state/session.ts";
import { Button } from "../ui/button.tsx";
import { ask } from "../ui/dialog.tsx";
import { TextField } from "../ui/form.tsx";
import { Card, Gauge } from "../ui/layout.tsx";

const NEARLY = 0.8;

export function isCapped({ spend_cap_usd, spent_usd }: Project): boolean {
  return spend_cap_usd != null && spent_usd >= spend_cap_usd;
}

export function CapGauge({ project }: { project: Project }) {
  if (project.spend_cap_usd == null) return null;
  if (isCapped(project)) return <Gauge share={1} tone="failed" />;
  const share = project.spent_usd / project.spend_cap_usd;
  return <Gauge share={share} tone={share >= NEARLY ? "starting" : undefined} />;
}

export function CapCard() {
  const session = useSession();
  const project = useCell(session.project);
  const cap = project.spend_cap_usd;

  const save = async (values: FormData) => {
    const spend_cap_usd = decimal(values, "spend_cap_usd") ?? null;
    session.project.set(await session.glac.updateProject({ spend_cap_usd }));
  };
  const edit = () =>
    ask({
      title: "Spend cap",
      body: (
        <TextField
          name="spend_cap_usd"
          label="US dollars a month"
          inputMode="decimal"
          defaultValue={cap?.toLocaleString("en-US", {
            useGrouping: false,
            maximumFractionDigits: 12,
          })}
          hint={`Leave it empty for no cap. ${usd(project.spent_usd)} has been spent this month.`}
        />
      ),
      action: { name: "Save", run: save },
    });

  return (
    <Card
      title="Spend cap"
      aside={
        <Button small onClick={edit}>
          {cap == null ? "Set a cap" : "Change the cap"}
        </Button>
      }
    >
      <div class="card-body stack tight">
        <p>
          <strong>{usd(project.spent_usd)}</strong>
          <span class="soft">
            {cap == null ? " this month, with no cap" : ` of ${usd(cap)} this month`}
          </span>
        </p>
        <CapGauge project={project} />
        <p class="hint">
          At a cap, sandboxes are saved, and none starts or wakes until it is raised or the month
          ends.
        </p>
      </div>
    </Card>
  );
}
