import { Page } from "../../ui/layout.tsx";
import { DrivesCard } from "./drives.tsx";
import { VolumesCard } from "./volumes.tsx";

export function StoragePage() {
  return (
    <Page title="Storage" lead="Disks that outlive the sandboxes that mount them.">
      <DrivesCard />
      <VolumesCard />
    </Page>
  );
}
