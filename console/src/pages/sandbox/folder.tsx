import type { Entry, Files } from "glac";
import type { ComponentChildren } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { bytes, count } from "../../logic/format.ts";
import { join } from "../../logic/paths.ts";
import { required } from "../../logic/values.ts";
import { Button } from "../../ui/button.tsx";
import { ask } from "../../ui/dialog.tsx";
import { TextField } from "../../ui/form.tsx";
import { Icon } from "../../ui/icon.tsx";
import { Ago } from "../../ui/marks.tsx";
import { Empty } from "../../ui/states.tsx";
import { type Column, Table } from "../../ui/table.tsx";
import { toast, toastError } from "../../ui/toast.tsx";
import { download } from "./file.tsx";

interface Props {
  files: Files;
  path: string;
  entries: Entry[];
  crumbs: ComponentChildren;
  linkTo: (path: string) => string;
  reload: () => void;
}

const isFolder = (entry: Entry) => entry.type === "directory";

export function Folder({ files, path, entries, crumbs, linkTo, reload }: Props) {
  const picker = useRef<HTMLInputElement>(null);
  const [sending, setSending] = useState<string>();
  const [isDropping, setDropping] = useState(false);
  const rows = useMemo(
    () => [...entries.filter(isFolder), ...entries.filter((entry) => !isFolder(entry))],
    [entries],
  );
  const pathOf = ({ name }: { name: string }) => join(path, name);

  const send = async (chosen: File[]) => {
    try {
      for (const [index, file] of chosen.entries()) {
        setSending(chosen.length > 1 ? `Uploading ${index + 1} of ${chosen.length}` : "Uploading");
        await files.write(pathOf(file), file);
      }
      toast(`Uploaded ${count(chosen.length, "file")}`);
    } finally {
      setSending(undefined);
      reload();
    }
  };
  const upload = (chosen: File[]) => {
    if (chosen.length === 0) return;
    const names = new Set(entries.map(({ name }) => name));
    const taken = chosen.map(({ name }) => name).filter((name) => names.has(name));
    if (taken.length === 0) return void send(chosen).catch(toastError);
    ask({
      title: `Replace ${count(taken.length, "file")}?`,
      body: `This folder already has ${taken.join(", ")}.`,
      action: { name: "Replace", danger: true, run: () => send(chosen) },
    });
  };
  const drop = (event: DragEvent) => {
    event.preventDefault();
    setDropping(false);
    const { items = [], files = [] } = event.dataTransfer ?? {};
    if ([...items].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
      toastError("only files can be dropped here; `glac sandboxes cp -r` copies a folder");
    } else upload([...files]);
  };

  const makeFolder = () =>
    ask({
      title: "New folder",
      body: <TextField name="path" label="Name" />,
      action: {
        name: "Make folder",
        run: (values) =>
          files.mkdir(join(path, required(values, "path", "Enter a name"))).then(reload),
      },
    });
  const remove = (entry: Entry) =>
    ask({
      title: `Delete ${entry.name}?`,
      body: isFolder(entry)
        ? "The folder and all that is in it are deleted. This cannot be undone."
        : "This cannot be undone.",
      action: {
        name: "Delete",
        danger: true,
        run: () => files.remove(pathOf(entry), { recursive: isFolder(entry) }).then(reload),
      },
    });

  const columns: Column<Entry>[] = [
    {
      name: "Name",
      cell: (entry) => (
        <div class="row">
          <Icon name={isFolder(entry) ? "folder" : entry.target ? "link" : "file"} />
          <a class="row-link clip" href={linkTo(pathOf(entry))}>
            {entry.name}
          </a>
          {entry.target && <span class="faint clip">→ {entry.target}</span>}
        </div>
      ),
    },
    {
      name: "Size",
      needs: "medium",
      width: 100,
      end: true,
      cell: (entry) => entry.type === "file" && <span class="soft">{bytes(entry.size_bytes)}</span>,
    },
    {
      name: "Mode",
      needs: "wide",
      width: 90,
      end: true,
      cell: ({ mode }) => <code class="faint">{mode}</code>,
    },
    {
      name: "Owner",
      needs: "wide",
      width: 100,
      end: true,
      cell: ({ owner }) => <span class="faint">{owner}</span>,
    },
    {
      name: "Changed",
      needs: "medium",
      width: 120,
      end: true,
      cell: (entry) => <Ago at={entry.modified_at} />,
    },
    {
      name: "Actions",
      unnamed: true,
      width: 96,
      end: true,
      cell: (entry) => (
        <div class="row">
          {entry.type === "file" && (
            <Button
              small
              kind="quiet"
              icon="download"
              label={`Download ${entry.name}`}
              onClick={() => download(files, pathOf(entry))}
            />
          )}
          <Button
            small
            kind="quiet"
            icon="trash"
            label={`Delete ${entry.name}`}
            onClick={() => remove(entry)}
          />
        </div>
      ),
    },
  ];

  return (
    <div
      class={isDropping ? "card dropping" : "card"}
      onDragOver={(event) => {
        if (!event.dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        setDropping(true);
      }}
      onDragLeave={() => setDropping(false)}
      onDrop={drop}
    >
      <header>
        {crumbs}
        <div class="row">
          <Button
            small
            kind="quiet"
            icon="restart"
            label="Read this folder again"
            onClick={reload}
          />
          <Button small icon="plus" onClick={makeFolder}>
            New folder
          </Button>
          <Button
            small
            icon="upload"
            busy={sending !== undefined}
            onClick={() => picker.current?.click()}
          >
            {sending ?? "Upload"}
          </Button>
          <input
            ref={picker}
            type="file"
            multiple
            hidden
            onChange={({ currentTarget }) => {
              upload([...(currentTarget.files ?? [])]);
              currentTarget.value = "";
            }}
          />
        </div>
      </header>
      {rows.length > 0 ? (
        <Table
          label="Files"
          columns={columns}
          rows={rows}
          keyOf={({ name }) => name}
          pageSize={100}
        />
      ) : (
        <Empty icon="folder" title="This folder is empty">
          Drop files here to upload them.
        </Empty>
      )}
    </div>
  );
}
