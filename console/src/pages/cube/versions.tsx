import type { AppVersion } from "glac";
import { useEffect } from "preact/hooks";
import { changedSettings } from "../../logic/cubes.ts";
import { SECOND } from "../../logic/format.ts";
import { plain } from "../../logic/transcript.ts";
import { useLoad } from "../../state/load.ts";
import { Button } from "../../ui/button.tsx";
import { ask } from "../../ui/dialog.tsx";
import { Ago, Badge } from "../../ui/marks.tsx";
import { Await } from "../../ui/states.tsx";
import { toast } from "../../ui/toast.tsx";
import { progressOf } from "../status.tsx";
import type { TabProps } from "./tab.ts";

export function VersionsTab({ cube, reload }: TabProps) {
  const { latest, version, status } = cube.info;
  const versions = useLoad((signal) => cube.versions({ signal }).all(), [cube.id], 2 * SECOND);
  // The page's head and this list are read apart, and should not disagree for long.
  useEffect(versions.reload, [latest, version, status]);

  const rollBack = ({ number }: AppVersion) =>
    ask({
      title: `Roll ${cube.name} back to version ${number}?`,
      body: "Requests move to it once it is ready. What is on a drive is not rolled back.",
      action: {
        name: "Roll back",
        run: async () => {
          await cube.rollback({ version: number }).finally(reload);
          toast(`Version ${number} is serving`);
        },
      },
    });

  return (
    <Await loaded={versions}>
      {(all) => (
        <ol class="card versions" aria-label="Versions">
          {all
            .map((each, index) => (
              <Version
                key={each.number}
                of={each}
                earlier={all.slice(0, index)}
                onRollBack={rollBack}
              />
            ))
            .reverse()}
        </ol>
      )}
    </Await>
  );
}

interface VersionProps {
  of: AppVersion;
  earlier: readonly AppVersion[];
  onRollBack: (version: AppVersion) => void;
}

function Version({ of: version, earlier, onRollBack }: VersionProps) {
  const { number, image, image_digest, failure, status, serving } = version;
  const before = earlier.findLast(({ status }) => status === "ready");
  const changed = before && changedSettings(before, version).join(", ");
  return (
    <li aria-label={`Version ${number}`}>
      <div class="row">
        <strong>v{number}</strong>
        <div class="subject">
          <span class="clip plain" title={image_digest ?? undefined}>
            {image}
          </span>
          <small class="clip">
            <Ago at={version.created_at} />
            {before &&
              (changed
                ? ` · differs from v${before.number} in ${changed}`
                : ` · the same as v${before.number}`)}
          </small>
        </div>
        {status === "ready" && !serving ? (
          <Button
            small
            icon="restart"
            label={`Roll back to version ${number}`}
            onClick={() => onRollBack(version)}
          >
            Roll back
          </Button>
        ) : (
          <Status version={version} />
        )}
      </div>
      {failure && (
        <pre class="listing output" tabIndex={0}>
          {plain(failure)}
        </pre>
      )}
    </li>
  );
}

function Status({ version: { status, serving, progress } }: { version: AppVersion }) {
  if (serving) return <Badge tone="running">Serving</Badge>;
  if (status === "failed") return <Badge tone="failed">Failed</Badge>;
  return <Badge tone="starting">{progress ? progressOf(progress) : "Deploying"}</Badge>;
}
