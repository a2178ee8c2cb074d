import { useCell } from "../state/cell.ts";
import { href } from "../state/router.ts";
import { useSession } from "../state/session.ts";

/** A link to a sandbox by its name or, if it has gone, its id. */
export function SandboxLink({ id }: { id: string }) {
  const info = useCell(useSession().fleet.sandboxes)?.get(id);
  if (!info) return <code class="faint">{id}</code>;
  return (
    <a class={info.name ? "link" : "link mono"} href={href(`sandboxes/${id}`)}>
      {info.name ?? id}
    </a>
  );
}
