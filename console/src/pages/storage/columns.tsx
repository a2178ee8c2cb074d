/** What the tables of drives and of volumes both show. */

import type { Drive, Volume } from "glac";
import { bytes } from "../../logic/format.ts";
import { type Column, Subject } from "../../ui/table.tsx";
import { SandboxLink } from "../sandbox-link.tsx";

export const DISK_COLUMNS: readonly Column<Drive | Volume>[] = [
  { name: "Name", cell: ({ name, id }) => <Subject name={name} id={id} /> },
  {
    name: "Sandbox",
    needs: "medium",
    width: "18%",
    cell: ({ sandbox }) =>
      sandbox ? <SandboxLink id={sandbox} /> : <span class="faint">None</span>,
  },
  { name: "Size", width: 84, end: true, cell: ({ size_bytes }) => bytes(size_bytes) },
  {
    name: "Stored",
    needs: "wide",
    width: 90,
    end: true,
    cell: ({ stored_bytes }) => bytes(stored_bytes),
  },
];
