/** A table that draws one page of its rows, however many it has. */

import type { Limits } from "glac";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { number, size } from "../logic/format.ts";
import { Button } from "./button.tsx";

export interface Column<T> {
  name: string;
  cell: (row: T) => ComponentChildren;
  /** In pixels, or a share of the table. With none, it has what the others leave. */
  width?: number | `${number}%`;
  /** The least screen that has room for it. */
  needs?: "medium" | "wide";
  /** For numbers and buttons. */
  end?: boolean;
  unnamed?: boolean;
}

interface Props<T> {
  label: string;
  columns: readonly Column<T>[];
  rows: readonly T[];
  keyOf: (row: T) => string;
  pageSize?: number;
  note?: ComponentChildren;
}

export function Table<T>({ label, columns, rows, keyOf, pageSize = 50, note }: Props<T>) {
  const [wanted, turnTo] = useState(0);
  const last = Math.max(0, Math.ceil(rows.length / pageSize) - 1);
  const page = Math.min(wanted, last);
  const shown = rows.slice(page * pageSize, (page + 1) * pageSize);
  const classOf = ({ needs, end }: Column<T>) =>
    `${needs ? `${needs}-only` : ""} ${end ? "end" : ""}`;
  return (
    <>
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th
                key={column.name}
                scope="col"
                class={classOf(column)}
                style={{
                  width: typeof column.width === "number" ? `${column.width}px` : column.width,
                }}
              >
                <span class={column.unnamed ? "unseen" : undefined}>{column.name}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map((column) => (
                <td key={column.name} class={classOf(column)}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {(last > 0 || note) && (
        <footer>
          {note}
          {last > 0 && (
            <span class="row push">
              {number(page * pageSize + 1)}–{number(page * pageSize + shown.length)} of{" "}
              {number(rows.length)}
              <Button
                small
                icon="back"
                label="Previous page"
                disabled={page === 0}
                onClick={() => turnTo(page - 1)}
              />
              <Button
                small
                icon="forward"
                label="Next page"
                disabled={page === last}
                onClick={() => turnTo(page + 1)}
              />
            </span>
          )}
        </footer>
      )}
    </>
  );
}

/** A row's name, over its id. */
export function Subject({ name, id, href }: { name?: string | null; id: string; href?: string }) {
  const title = name ?? <span class="faint plain">Unnamed</span>;
  return (
    <div class="subject">
      {href ? (
        <a class="row-link clip" href={href} aria-label={name ?? id}>
          {title}
        </a>
      ) : (
        <span class="clip">{title}</span>
      )}
      <small class="mono clip">{id}</small>
    </div>
  );
}

/** The image and size of a sandbox, or of what sandboxes are copied from. */
export function Machine({ of: { image, limits } }: { of: { image: string; limits: Limits } }) {
  return (
    <div class="subject">
      <span class="clip plain">{image}</span>
      <small class="clip">{size(limits)}</small>
    </div>
  );
}
