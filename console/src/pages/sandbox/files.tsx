/** A sandbox's files. Every file call wakes it, so none is made unasked, and none is repeated. */

import type { Entry, Files } from "glac";
import { Fragment } from "preact";
import { useState } from "preact/hooks";
import { ancestry, join, parent } from "../../logic/paths.ts";
import { useLoad } from "../../state/load.ts";
import { href, useParameter } from "../../state/router.ts";
import { Button } from "../../ui/button.tsx";
import { Icon } from "../../ui/icon.tsx";
import { Await, Empty, Notice } from "../../ui/states.tsx";
import { FileView } from "./file.tsx";
import { Folder } from "./folder.tsx";
import type { TabProps } from "./tab.ts";

/** As many as Linux follows. */
const MOST_SYMLINKS = 40;

export function FilesTab({ sandbox, info }: TabProps) {
  // With no path it opens where a command would start.
  const path = useParameter("path")[0] || ".";
  return <Gate key={path} sandbox={sandbox} info={info} path={path} />;
}

type Props = Omit<TabProps, "history"> & { path: string };

function Gate(props: Props) {
  const isAsleep = props.info.status === "sleeping";
  const [isOpen, setOpen] = useState(!isAsleep);
  if (!isOpen && !isAsleep) setOpen(true);
  if (isOpen) return <Browser {...props} />;
  const wake = (
    <Button kind="primary" onClick={() => setOpen(true)}>
      Wake it and browse
    </Button>
  );
  return (
    <div class="card">
      <Empty icon="moon" title="This sandbox is asleep" action={wake}>
        Its files are read from inside it, so looking at them wakes it.
      </Empty>
    </div>
  );
}

/** What is at a path, with symlinks followed, and what it holds if it is a folder. */
async function look(
  files: Files,
  path: string,
  signal: AbortSignal,
): Promise<{ at: string; entry: Entry; entries?: Entry[] }> {
  let entry = await files.stat(path, { signal });
  const at = entry.path;
  for (let links = 0; entry.target; links++) {
    if (links === MOST_SYMLINKS) throw new Error(`the symlinks at ${at} go round in a circle`);
    const { target } = entry;
    entry = await files.stat(target.startsWith("/") ? target : join(parent(entry.path), target), {
      signal,
    });
  }
  return {
    at,
    entry,
    entries: entry.type === "directory" ? await files.list(at, { signal }) : undefined,
  };
}

function Browser({ sandbox: { files }, info, path }: Props) {
  const found = useLoad((signal) => look(files, path, signal), [path]);
  const linkTo = (path: string) => href(`sandboxes/${info.id}/files`, { path });
  const at = found.value?.at ?? (path.startsWith("/") ? path : "/");
  const steps = ancestry(at);
  const crumbs = (
    <nav class="crumbs mono" aria-label="Path">
      {steps.map(({ name, path }, index) => (
        <Fragment key={path}>
          {index > 0 && <Icon name="forward" />}
          <a
            class="clip"
            href={linkTo(path)}
            aria-current={index === steps.length - 1 ? "location" : undefined}
          >
            {name}
          </a>
        </Fragment>
      ))}
    </nav>
  );
  return (
    <>
      {info.status === "sleeping" && found.value && (
        <Notice icon="moon">
          It has fallen asleep. Changing or downloading anything here wakes it.
        </Notice>
      )}
      {found.value ? (
        <Await loaded={found}>
          {({ entry, entries }) =>
            entries ? (
              <Folder
                files={files}
                path={at}
                entries={entries}
                crumbs={crumbs}
                linkTo={linkTo}
                reload={found.reload}
              />
            ) : (
              <FileView files={files} path={at} entry={entry} crumbs={crumbs} />
            )
          }
        </Await>
      ) : (
        <div class="card">
          <header>{crumbs}</header>
          <Await loaded={found}>{() => null}</Await>
        </div>
      )}
    </>
  );
}
