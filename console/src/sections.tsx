/** The console's sections. Each has a place in the sidebar, and every path below its own. */

import type { VNode } from "preact";
import { CreatePage } from "./pages/create.tsx";
import { DeployPage } from "./pages/cube/deploy.tsx";
import { CubePage } from "./pages/cube/page.tsx";
import { CubesPage } from "./pages/cubes.tsx";
import { EventsPage } from "./pages/events.tsx";
import { HostsPage } from "./pages/hosts/page.tsx";
import { SandboxPage } from "./pages/sandbox/page.tsx";
import { SandboxesPage } from "./pages/sandboxes.tsx";
import { SnapshotsPage } from "./pages/snapshots.tsx";
import { StoragePage } from "./pages/storage/page.tsx";
import { TemplatesPage } from "./pages/templates.tsx";
import { UsagePage } from "./pages/usage.tsx";
import type { IconName } from "./ui/icon.tsx";

export interface Section {
  path: string;
  name: string;
  icon: IconName;
  /** Whether it is listed only for the operator's key. */
  forOperator?: boolean;
  /** Takes the rest of the path. */
  page: (rest: string[]) => VNode;
}

function sandboxes([id, tab]: string[]): VNode {
  if (id === undefined) return <SandboxesPage />;
  // No sandbox can have this name, since it has an underscore.
  if (id === "_new") return <CreatePage />;
  return <SandboxPage key={id} reference={id} tab={tab} />;
}

function cubes([id, tab]: string[]): VNode {
  if (id === undefined) return <CubesPage />;
  if (id === "_new") return <DeployPage />;
  return <CubePage key={id} reference={id} tab={tab} />;
}

/** The first is the console's home. */
export const SECTIONS: readonly Section[] = [
  { path: "sandboxes", name: "Sandboxes", icon: "box", page: sandboxes },
  { path: "cubes", name: "Cubes", icon: "globe", page: cubes },
  { path: "templates", name: "Templates", icon: "layers", page: () => <TemplatesPage /> },
  { path: "snapshots", name: "Snapshots", icon: "camera", page: () => <SnapshotsPage /> },
  { path: "storage", name: "Storage", icon: "disk", page: () => <StoragePage /> },
  { path: "events", name: "Events", icon: "pulse", page: () => <EventsPage /> },
  { path: "usage", name: "Usage", icon: "chart", page: () => <UsagePage /> },
  { path: "hosts", name: "Hosts", icon: "server", forOperator: true, page: () => <HostsPage /> },
];
