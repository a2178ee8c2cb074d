/** The dialogs that drain, readmit and remove a host. */

import type { Glac, Host } from "glac";
import { describeDrain } from "../../logic/hosts.ts";
import { ask } from "../../ui/dialog.tsx";
import { toast, toastError } from "../../ui/toast.tsx";

/** Each calls `done` once its action has ended. */
export function hostDialogs({ hosts }: Glac, done: () => void) {
  const drain = ({ name }: Host) =>
    ask({
      title: `Drain ${name}?`,
      body: "Its sandboxes move to other hosts with their processes, and each pauses while it does. Those with volumes stay. It is given no new ones until it is readmitted.",
      action: {
        name: "Drain host",
        // It may take minutes, and the dialog would hide the row that shows how far it is.
        run: () =>
          void hosts
            .drain(name)
            .then((host) => toast(describeDrain(host)), toastError)
            .finally(done),
      },
    });

  const readmit = ({ name, status }: Host) =>
    ask({
      title: `Readmit ${name}?`,
      body:
        status === "lost"
          ? "Its server must connect within a lease, or it is lost again. It ends what has been taken over from it."
          : "It is given new sandboxes again. Those that have left it stay where they are.",
      action: { name: "Readmit host", run: () => hosts.readmit(name).then(done) },
    });

  const remove = ({ name }: Host) =>
    ask({
      title: `Remove ${name}?`,
      body: "The cluster forgets it. This is refused while a sandbox, a volume or a drive is only there.",
      action: { name: "Remove host", danger: true, run: () => hosts.remove(name).then(done) },
    });

  return { drain, readmit, remove };
}
