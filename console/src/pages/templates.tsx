import type { Template } from "glac";
import { newestFirst } from "../logic/filter.ts";
import { SECOND } from "../logic/format.ts";
import { plain } from "../logic/transcript.ts";
import { useLoad } from "../state/load.ts";
import { useSession } from "../state/session.ts";
import { Button } from "../ui/button.tsx";
import { ask } from "../ui/dialog.tsx";
import { Page } from "../ui/layout.tsx";
import { Ago, Badge } from "../ui/marks.tsx";
import { Await, Empty, Notice } from "../ui/states.tsx";
import { type Column, Machine, Subject, Table } from "../ui/table.tsx";
import { createFrom } from "./create.tsx";
import { progressOf } from "./status.tsx";

const EVERY = 2 * SECOND;

function Status({ template: { status, progress } }: { template: Template }) {
  if (status === "ready") return <Badge tone="running">Ready</Badge>;
  if (status === "failed") return <Badge tone="failed">Failed</Badge>;
  return <Badge tone="starting">{progress ? progressOf(progress) : "Building"}</Badge>;
}

function BuildLog({ template: { id, failure } }: { template: Template }) {
  const { glac } = useSession();
  const log = useLoad((signal) => glac.templates.logs(id, { signal }), [id], EVERY);
  return (
    <>
      {failure && <Notice kind="error">{failure}</Notice>}
      <Await loaded={log}>
        {(text) => (
          <pre class="listing output" tabIndex={0}>
            {plain(text) || <span class="faint">The log is empty.</span>}
          </pre>
        )}
      </Await>
    </>
  );
}

export function TemplatesPage() {
  const { glac } = useSession();
  const templates = useLoad(
    async (signal) => newestFirst(await glac.templates.list({ signal }).all()),
    [],
    EVERY,
  );

  const remove = ({ id, name }: Template) =>
    ask({
      title: `Delete ${name ?? id}?`,
      body: "This cannot be undone. Sandboxes that were made from it are not affected.",
      action: {
        name: "Delete template",
        danger: true,
        run: () => glac.templates.delete(id).then(templates.reload),
      },
    });
  const showLog = (template: Template) =>
    ask({
      title: `The build of ${template.name ?? template.id}`,
      wide: true,
      body: <BuildLog template={template} />,
    });

  const columns: Column<Template>[] = [
    { name: "Name", cell: ({ name, id }) => <Subject name={name} id={id} /> },
    {
      name: "State",
      needs: "medium",
      width: 160,
      cell: (template) => <Status template={template} />,
    },
    { name: "Image", needs: "wide", cell: (template) => <Machine of={template} /> },
    { name: "Spares", needs: "wide", width: 80, end: true, cell: ({ pooled }) => pooled },
    {
      name: "Created",
      needs: "wide",
      width: 100,
      end: true,
      cell: ({ created_at }) => <Ago at={created_at} />,
    },
    {
      name: "Actions",
      unnamed: true,
      width: 200,
      end: true,
      cell: (template) => (
        <div class="row">
          {template.status !== "failed" && (
            <a class="button small" href={createFrom("template", template.id)}>
              Create from
            </a>
          )}
          <Button small kind="quiet" onClick={() => showLog(template)}>
            Log
          </Button>
          <Button
            small
            kind="quiet"
            icon="trash"
            label={`Delete ${template.name ?? template.id}`}
            onClick={() => remove(template)}
          />
        </div>
      ),
    },
  ];

  return (
    <Page
      title="Templates"
      lead="Images that are booted once and saved, so that their copies start at once."
    >
      <Await loaded={templates}>
        {(rows) =>
          rows.length > 0 ? (
            <div class="card">
              <Table label="Templates" columns={columns} rows={rows} keyOf={({ id }) => id} />
            </div>
          ) : (
            <Empty icon="layers" title="No templates yet">
              Build one from an image or a Dockerfile with <code>glac templates create</code>.
            </Empty>
          )
        }
      </Await>
    </Page>
  );
}
