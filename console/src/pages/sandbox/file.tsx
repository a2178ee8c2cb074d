import type { Entry, Files } from "glac";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { bytes, MIB, MINUTE } from "../../logic/format.ts";
import { ancestry } from "../../logic/paths.ts";
import { dataUrl, imageType, textOf } from "../../logic/preview.ts";
import { useLoad } from "../../state/load.ts";
import { Button } from "../../ui/button.tsx";
import { Await, Empty } from "../../ui/states.tsx";

const MOST_TEXT = MIB / 4;
const MOST_IMAGE = 8 * MIB;

export async function download(files: Files, path: string): Promise<void> {
  // A browser may keep Blobs on its disk, which it cannot do for arrays.
  const parts = [];
  for await (const chunk of files.readStream(path)) parts.push(new Blob([chunk]));
  // With this type, the URL can only ever be saved: it has the console's origin, and a guest's bytes.
  const url = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), {
    href: url,
    download: ancestry(path).at(-1)?.name,
  }).click();
  setTimeout(() => URL.revokeObjectURL(url), MINUTE);
}

type Preview = { image: string } | { text: string; isCut: boolean } | { refusal: string };

async function preview(
  files: Files,
  path: string,
  entry: Entry,
  signal: AbortSignal,
): Promise<Preview> {
  // Reading a pipe or a device may never end, and takes what it reads from someone else.
  if (entry.type !== "file") return { refusal: "This is a device, a pipe or a socket" };
  const type = imageType(path);
  if (type && entry.size_bytes > MOST_IMAGE) return { refusal: "This image is too large to show" };
  const content = await files.read(path, { length: type ? MOST_IMAGE : MOST_TEXT, signal });
  if (type) return { image: dataUrl(content, type) };
  const text = textOf(content);
  if (text === undefined) return { refusal: "This file is not text" };
  return text ? { text, isCut: entry.size_bytes > MOST_TEXT } : { refusal: "This file is empty" };
}

interface Props {
  files: Files;
  path: string;
  entry: Entry;
  crumbs: ComponentChildren;
}

export function FileView({ files, path, entry, crumbs }: Props) {
  const loaded = useLoad((signal) => preview(files, path, entry, signal), [entry]);
  return (
    <div class="card">
      <header>
        {crumbs}
        {entry.type === "file" && (
          <div class="row">
            <span class="hint">{bytes(entry.size_bytes)}</span>
            <Button small icon="download" onClick={() => download(files, path)}>
              Download
            </Button>
          </div>
        )}
      </header>
      <Await loaded={loaded}>
        {(shown) => {
          if ("image" in shown) return <Picture source={shown.image} name={entry.name} />;
          return "text" in shown ? (
            <Text {...shown} />
          ) : (
            <Empty icon="file" title={shown.refusal} />
          );
        }}
      </Await>
    </div>
  );
}

function Picture({ source, name }: { source: string; name: string }) {
  const [isBroken, setBroken] = useState(false);
  if (isBroken) return <Empty icon="file" title="This file is not the image that its name says" />;
  return (
    <div class="picture">
      <img src={source} alt={name} onError={() => setBroken(true)} />
    </div>
  );
}

function Text({ text, isCut }: { text: string; isCut: boolean }) {
  const lines = text.replace(/\n$/, "").split("\n");
  return (
    <>
      <div class="listing numbered" role="region" aria-label="Content" tabIndex={0}>
        <pre aria-hidden="true">{lines.map((_, index) => index + 1).join("\n")}</pre>
        <pre>{text}</pre>
      </div>
      {isCut && <footer>These are its first {bytes(MOST_TEXT)}. Download it for the rest.</footer>}
    </>
  );
}
