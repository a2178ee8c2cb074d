import type { Exec } from "glac";
import { useLayoutEffect, useState } from "preact/hooks";
import { type Passage, Transcript } from "../../logic/transcript.ts";
import { messageOf } from "../../state/errors.ts";
import { useTask } from "../../state/load.ts";
import { useSession } from "../../state/session.ts";
import { whileVisible } from "../../state/time.ts";
import { useTail } from "../../ui/tail.ts";

const SHOWN = 128 * 1024;
const DRAW_EVERY_MS = 80;

interface Props {
  sandboxId: string;
  exec: Exec;
  onEnd: () => void;
}

/** The end of a command's output, which follows it unless the reader has scrolled up. */
export function Output({ sandboxId, exec, onEnd }: Props) {
  const { patient } = useSession();
  const [view, setView] = useState<{ passages: Passage[]; cut: boolean }>({
    passages: [],
    cut: false,
  });
  const [end, setEnd] = useState<{ error?: unknown }>();

  useTask((life) => {
    const command = patient.sandboxes.handle(sandboxId).commands.handle(exec.id);
    const transcript = new Transcript(SHOWN);
    let offset = Math.max(0, exec.output_bytes - SHOWN);
    transcript.cut = offset > 0;
    let timer: number | undefined;
    const draw = () => {
      clearTimeout(timer);
      timer = undefined;
      setView({ passages: transcript.read(), cut: transcript.cut });
    };
    const follow = async (signal: AbortSignal) => {
      try {
        for await (const piece of command.output({ offset, signal })) {
          offset = piece.offset + piece.data.length;
          transcript.cut ||= piece.dropped > 0;
          transcript.add(piece.stream, piece.text);
          timer ??= setTimeout(draw, DRAW_EVERY_MS);
        }
        setEnd({});
      } catch (error) {
        if (signal.aborted) return;
        setEnd({ error });
      }
      draw();
      onEnd();
    };
    whileVisible(life, (signal) => void follow(signal));
  }, []);

  const box = useTail<HTMLPreElement>([view]);
  useLayoutEffect(
    () => void box.ref.current?.parentElement?.scrollIntoView({ block: "nearest" }),
    [],
  );

  return (
    <>
      <pre class="listing output" {...box}>
        {view.passages.map(({ stream, text }, index) => (
          <span key={index} class={stream}>
            {text}
          </span>
        ))}
        {view.passages.length === 0 && (
          <span class="faint">{end ? "No output" : "Waiting for output…"}</span>
        )}
      </pre>
      {(view.cut || end?.error !== undefined) && (
        <footer>
          {end?.error !== undefined && <span class="fault">{messageOf(end.error)}</span>}
          {view.cut && (
            <span>
              This is the end of it. <code>glac sandboxes logs</code> prints all that is kept.
            </span>
          )}
        </footer>
      )}
    </>
  );
}
