import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "./button.tsx";
import { useNote, VERBATIM } from "./form.tsx";

interface Props {
  name: string;
  label: string;
  /** What one row is: a variable, a label. */
  noun: string;
  example: [key: string, value: string];
  initial?: Record<string, string>;
}

/** A field with any number of rows of a key and a value. */
export function PairsField({ name, label, noun, example, initial = {} }: Props) {
  const field = useRef<HTMLFieldSetElement>(null);
  const given = Object.entries(initial);
  const [rows, setRows] = useState(given.length > 0 ? [...given.keys()] : [0]);
  // A new row must not take the number, and so the text, of one that was removed.
  const lastRow = useRef(given.length);
  const { note, ties } = useNote(name, undefined);

  // The button that was used has moved or gone, so the focus goes to the last row.
  const edited = useRef(false);
  useLayoutEffect(() => {
    const last = [...(field.current?.querySelectorAll("input") ?? [])].at(-2);
    if (edited.current) (last ?? field.current?.querySelector("button"))?.focus();
    edited.current = true;
  }, [rows]);

  return (
    <fieldset ref={field} class="field" data-field={name}>
      <legend>{label}</legend>
      {rows.map((row, index) => (
        <div key={row} class="pair">
          <input
            class="mono"
            name={`${name}.key`}
            aria-label={`Name of ${noun} ${index + 1}`}
            placeholder={example[0]}
            defaultValue={given[row]?.[0]}
            {...VERBATIM}
            {...ties}
          />
          <input
            class="mono"
            name={`${name}.value`}
            aria-label={`Value of ${noun} ${index + 1}`}
            placeholder={example[1]}
            defaultValue={given[row]?.[1]}
            {...VERBATIM}
          />
          <Button
            kind="quiet"
            icon="close"
            label={`Remove ${noun} ${index + 1}`}
            onClick={() => setRows(rows.filter((other) => other !== row))}
          />
        </div>
      ))}
      {note}
      <Button small kind="quiet" icon="plus" onClick={() => setRows([...rows, ++lastRow.current])}>
        Add a {noun}
      </Button>
    </fieldset>
  );
}
