import { NotFoundError } from "glac";
import type { FunctionComponent } from "preact";
import { SECOND } from "../../logic/format.ts";
import { useLoad } from "../../state/load.ts";
import { href, navigate } from "../../state/router.ts";
import { useSession } from "../../state/session.ts";
import { Button } from "../../ui/button.tsx";
import { ask } from "../../ui/dialog.tsx";
import { Icon } from "../../ui/icon.tsx";
import { Page } from "../../ui/layout.tsx";
import { Await, Empty } from "../../ui/states.tsx";
import { type TabLink, Tabs } from "../../ui/tabs.tsx";
import { toast } from "../../ui/toast.tsx";
import { DeployPage } from "./deploy.tsx";
import { InstancesTab } from "./instances.tsx";
import { LogTab } from "./log.tsx";
import { OverviewTab } from "./overview.tsx";
import { Address, CubeBadge } from "./status.tsx";
import type { TabProps } from "./tab.ts";
import { VersionsTab } from "./versions.tsx";

const TABS: readonly (TabLink & { View: FunctionComponent<TabProps> })[] = [
  { name: "Overview", icon: "grid", View: OverviewTab },
  { path: "instances", name: "Instances", icon: "box", View: InstancesTab },
  { path: "versions", name: "Versions", icon: "layers", View: VersionsTab },
  { path: "log", name: "Log", icon: "terminal", View: LogTab },
];

export function CubePage({ reference, tab }: { reference: string; tab?: string }) {
  const { glac } = useSession();
  const isForm = tab === "deploy";
  // The form begins with the settings as they are now, and they must not change under its user.
  const loaded = useLoad(
    (signal) => glac.cubes.get(reference, { signal }),
    [reference, isForm],
    isForm ? undefined : 2 * SECOND,
  );
  if (loaded.error instanceof NotFoundError) {
    const back = (
      <a class="button" href={href("cubes")}>
        See all cubes
      </a>
    );
    return (
      <Empty icon="search" title="There is no such cube" action={back}>
        It has been deleted, or is in another project.
      </Empty>
    );
  }
  return (
    <Await loaded={loaded}>
      {(cube) =>
        isForm ? (
          <DeployPage cube={cube} />
        ) : (
          <Found key={cube.id} cube={cube} reload={loaded.reload} path={tab} />
        )
      }
    </Await>
  );
}

function Found({ cube, reload, path }: TabProps & { path: string | undefined }) {
  const { id, name, info } = cube;
  const tab = TABS.find((each) => each.path === path);
  const remove = () =>
    ask({
      title: `Delete ${name}?`,
      body: [
        "Its versions and instances go with it, and this cannot be undone.",
        info.keys && "So does all that its keyed instances hold.",
        info.drive && `Its drive, ${info.drive.name}, stays.`,
      ]
        .filter(Boolean)
        .join(" "),
      action: {
        name: "Delete cube",
        danger: true,
        run: async () => {
          const page = location.pathname;
          await cube.delete();
          toast(`Deleted ${name}`);
          // Its page may have been left meanwhile.
          if (location.pathname === page) navigate(href("cubes"));
        },
      },
    });
  return (
    <Page
      title={name}
      back={{ href: href("cubes"), name: "Cubes" }}
      badge={
        <span role="status" aria-label="State">
          <CubeBadge info={info} />
        </span>
      }
      lead={<Address info={info} />}
      actions={
        <>
          <a class="button" href={href(`cubes/${id}/deploy`)}>
            <Icon name="upload" />
            New version
          </a>
          <Button icon="trash" onClick={remove}>
            Delete
          </Button>
        </>
      }
    >
      <Tabs label="Cube" base={`cubes/${id}`} tabs={TABS} current={tab} />
      {tab ? (
        <tab.View cube={cube} reload={reload} />
      ) : (
        <Empty icon="search" title="There is no such page" />
      )}
    </Page>
  );
}
