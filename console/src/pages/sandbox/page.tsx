import type { SandboxInfo } from "glac";
import type { FunctionComponent } from "preact";
import { useMemo } from "preact/hooks";
import { href } from "../../state/router.ts";
import { useHistory, useSandbox } from "../../state/sandbox.ts";
import { useSession } from "../../state/session.ts";
import { Page } from "../../ui/layout.tsx";
import { Await, Empty, Loading } from "../../ui/states.tsx";
import { type TabLink, Tabs } from "../../ui/tabs.tsx";
import { EventList } from "../events.tsx";
import { StateBadge, Why } from "../status.tsx";
import { Actions } from "./actions.tsx";
import { CommandsTab } from "./commands.tsx";
import { FilesTab } from "./files.tsx";
import { LinksTab } from "./links.tsx";
import { OverviewTab } from "./overview.tsx";
import type { TabProps } from "./tab.ts";
import { TerminalTab } from "./terminal.tsx";
import { TimelineTab } from "./timeline.tsx";

interface Tab extends TabLink {
  View: FunctionComponent<TabProps>;
  /** Its calls would wait while the sandbox starts, and be refused if it has failed. */
  needsGuest?: boolean;
}

function EventsTab({ history }: TabProps) {
  return <Await loaded={history}>{(history) => <EventList history={history} />}</Await>;
}

const TABS: readonly Tab[] = [
  { name: "Overview", icon: "grid", View: OverviewTab },
  { path: "terminal", name: "Terminal", icon: "terminal", View: TerminalTab, needsGuest: true },
  { path: "files", name: "Files", icon: "folder", View: FilesTab, needsGuest: true },
  { path: "commands", name: "Commands", icon: "play", View: CommandsTab },
  { path: "links", name: "Links", icon: "link", View: LinksTab },
  { path: "timeline", name: "Timeline", icon: "lanes", View: TimelineTab },
  { path: "events", name: "Events", icon: "pulse", View: EventsTab },
];

export function SandboxPage({ reference, tab }: { reference: string; tab?: string }) {
  const info = useSandbox(reference);
  if (info) return <Found key={info.id} info={info} tab={TABS.find(({ path }) => path === tab)} />;
  if (info === undefined) return <Loading />;
  const back = (
    <a class="button" href={href("sandboxes")}>
      See all sandboxes
    </a>
  );
  return (
    <Empty icon="search" title="There is no such sandbox" action={back}>
      It has been deleted, or is in another project.
    </Empty>
  );
}

function Found({ info, tab }: { info: SandboxInfo; tab: Tab | undefined }) {
  const { glac } = useSession();
  const sandbox = useMemo(() => glac.sandboxes.handle(info.id), [info.id]);
  const history = useHistory(info.id);

  const content = () => {
    if (!tab) return <Empty icon="search" title="There is no such page" />;
    if (tab.needsGuest && info.status === "starting") {
      return (
        <Empty icon={tab.icon} title="This sandbox is starting">
          This opens as soon as it has.
        </Empty>
      );
    }
    if (tab.needsGuest && info.status === "failed") {
      return (
        <Empty icon="alert" title="This sandbox did not start">
          Restart it, or delete it.
        </Empty>
      );
    }
    return <tab.View sandbox={sandbox} info={info} history={history} />;
  };

  return (
    <Page
      title={info.name ?? info.id}
      back={{ href: href("sandboxes"), name: "Sandboxes" }}
      badge={
        <span role="status" aria-label="State">
          <StateBadge info={info} />
        </span>
      }
      lead={<Why info={info} />}
      actions={<Actions sandbox={sandbox} info={info} />}
    >
      <Tabs label="Sandbox" base={`sandboxes/${info.id}`} tabs={TABS} current={tab} />
      {content()}
    </Page>
  );
}
