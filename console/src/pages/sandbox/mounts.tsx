/** The drives and volumes that a sandbox has. */

import type { MountedDrive, MountedVolume, SandboxInfo } from "glac";
import { bytes } from "../../logic/format.ts";
import { href } from "../../state/router.ts";
import { Card, Facts } from "../../ui/layout.tsx";

function fact({ id, name, path }: MountedDrive | MountedVolume, kind: string) {
  const what = id ? (
    <a class="link" href={href("storage")}>
      {name}
    </a>
  ) : (
    `Its own copy of ${name}`
  );
  const value = (
    <>
      {what} <span class="faint">{kind}</span>
    </>
  );
  return [path, value] as const;
}

export function MountsCard({ info: { drives = [], volumes = [] } }: { info: SandboxInfo }) {
  const mounts = [
    ...drives.map((drive) => fact(drive, drive.read_only ? "drive, read-only" : "drive")),
    ...volumes.map((volume) => fact(volume, `volume, ${bytes(volume.size_bytes)}`)),
  ];
  return (
    <Card title="Mounts">
      {mounts.length > 0 ? (
        <Facts facts={Object.fromEntries(mounts)} />
      ) : (
        <p class="card-body soft">
          None. A sandbox is given its drives and volumes when it is created.
        </p>
      )}
    </Card>
  );
}
