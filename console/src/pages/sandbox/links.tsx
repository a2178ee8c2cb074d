import { useState } from "preact/hooks";
import { FieldError, integer } from "../../logic/values.ts";
import { useLoad } from "../../state/load.ts";
import { useSession } from "../../state/session.ts";
import { forgetIn } from "../../state/storage.ts";
import { Button } from "../../ui/button.tsx";
import { copy } from "../../ui/copy.tsx";
import { ask } from "../../ui/dialog.tsx";
import { Form, InlineField, Submit } from "../../ui/form.tsx";
import { Badge } from "../../ui/marks.tsx";
import { Empty } from "../../ui/states.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import type { TabProps } from "./tab.ts";

const TOKEN_SECONDS = 3600;
const LAST_PORT = 65535;

function Address({ sandbox, port }: Pick<TabProps, "sandbox"> & { port: number }) {
  const link = useLoad((signal) => sandbox.link(port, { signal }), [port]);
  return <code class="soft">{link.value?.url}</code>;
}

export function LinksTab({ sandbox, info }: TabProps) {
  const { fleet } = useSession();
  const [added, setAdded] = useState<number[]>([]);
  const known = [
    ...added,
    ...(info.public_ports ?? []),
    ...(info.awake_ports ?? []),
    info.ready?.port ?? [],
  ];
  const ports = [...new Set(known.flat())].sort((a, b) => a - b);
  const isPublic = (port: number) => info.public_ports?.includes(port) ?? false;
  const urlOf = (port: number) =>
    sandbox.url(port, { token: !isPublic(port), expires_in_seconds: TOKEN_SECONDS });

  const add = (values: FormData) => {
    const port = integer(values, "port") ?? 0;
    if (port < 1 || port > LAST_PORT) throw new FieldError("port", "Enter a port from 1 to 65535");
    setAdded([...added, port]);
  };

  const open = async (port: number) => {
    // The tab is opened at the click, or a browser would take it for a pop-up. The guest's page
    // must get no hold on this one.
    const tab = window.open();
    if (!tab) throw new Error("the browser blocked the new tab; allow pop-ups, or copy the link");
    tab.opener = null;
    forgetIn(tab);
    try {
      tab.location.replace(await urlOf(port));
    } catch (error) {
      tab.close();
      throw error;
    }
  };

  const setPublic = async (port: number, wanted: boolean) => {
    // The list is replaced whole, so it is read afresh, lest another's change be undone.
    const others = (await sandbox.refresh()).public_ports?.filter((other) => other !== port) ?? [];
    setAdded([...added, port]);
    fleet.put(info.id, await sandbox.update({ public_ports: wanted ? [...others, port] : others }));
  };
  const publish = (port: number) =>
    ask({
      title: `Make port ${port} public?`,
      body: "Anyone who has its link can reach it with no token, and their requests wake the sandbox.",
      action: { name: "Make public", run: () => setPublic(port, true) },
    });

  const columns: Column<number>[] = [
    { name: "Port", width: 72, cell: (port) => <strong>{port}</strong> },
    {
      name: "Access",
      width: 110,
      needs: "medium",
      cell: (port) =>
        isPublic(port) ? (
          <Badge tone="starting" icon="globe">
            Public
          </Badge>
        ) : (
          <Badge tone="disk" icon="lock">
            Private
          </Badge>
        ),
    },
    { name: "Link", needs: "medium", cell: (port) => <Address sandbox={sandbox} port={port} /> },
    {
      name: "Actions",
      unnamed: true,
      width: 260,
      end: true,
      cell: (port) => (
        <div class="row">
          <Button
            small
            kind="quiet"
            onClick={() => (isPublic(port) ? setPublic(port, false) : publish(port))}
          >
            {isPublic(port) ? "Make private" : "Make public"}
          </Button>
          <Button
            small
            kind="quiet"
            icon="copy"
            label={`Copy the link to port ${port}`}
            onClick={async () => copy(await urlOf(port), "link")}
          />
          <Button small icon="open" onClick={() => open(port)}>
            Open
          </Button>
        </div>
      ),
    },
  ];

  return (
    <>
      <Form class="brief" label="Add a link" onSubmit={add} clears>
        <InlineField name="port" label="Port" placeholder="Port, such as 8000" inputMode="numeric">
          <Submit icon="plus">Add link</Submit>
        </InlineField>
      </Form>
      <div class="card">
        {ports.length > 0 ? (
          <Table
            label="Links"
            columns={columns}
            rows={ports}
            keyOf={String}
            note="A private link is opened or copied with a token that lasts an hour."
          />
        ) : (
          <Empty icon="link" title="Every port has a link">
            Enter the port that a server in this sandbox listens on. Its link is private until you
            make it public.
          </Empty>
        )}
      </div>
    </>
  );
}
