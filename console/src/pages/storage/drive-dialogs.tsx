/** The dialogs that make, change and delete a drive. */

import type { Drive, Durability, Glac } from "glac";
import { bytes, GIB, MIB } from "../../logic/format.ts";
import { decimal, FieldError, text } from "../../logic/values.ts";
import { ask } from "../../ui/dialog.tsx";
import { SelectField, TextField } from "../../ui/form.tsx";
import { RegionField } from "../region-field.tsx";

const DURABILITIES = [
  ["async", "Async: may lose the last few seconds"],
  ["sync", "Sync: keeps all that was fsynced"],
] as const;

function DurabilityField({ initial }: { initial?: Durability }) {
  return (
    <SelectField
      name="durability"
      label="Durability"
      options={DURABILITIES}
      initial={initial}
      hint="What it holds if its host is lost. Only a fork can change this."
    />
  );
}

function SizeField(props: { hint: string; placeholder?: string }) {
  return <TextField name="size_bytes" label="Size in GiB" inputMode="decimal" {...props} />;
}

/** A fraction of a GiB need not be a whole number of bytes, so it is rounded up to a MiB. */
function sizeOf(values: FormData): number | undefined {
  const gib = decimal(values, "size_bytes");
  return gib === undefined ? undefined : Math.ceil((gib * GIB) / MIB) * MIB;
}

function identityOf(values: FormData) {
  const durability = DURABILITIES.find(([value]) => value === values.get("durability"))?.[0];
  return { name: text(values, "name"), durability };
}

/** Each calls `done` once its action has succeeded. */
export function driveDialogs({ drives }: Glac, done: () => void) {
  const create = () =>
    ask({
      title: "New drive",
      body: (
        <>
          <TextField name="name" label="Name (optional)" hint="Sandboxes mount it by this." />
          <SizeField placeholder="10" hint="Only what is written takes space." />
          <DurabilityField />
          <RegionField hint="The sandboxes that mount it are made there." />
        </>
      ),
      action: {
        name: "Create drive",
        run: (values) =>
          drives
            .create({
              ...identityOf(values),
              size_bytes: sizeOf(values),
              region: text(values, "region"),
            })
            .then(done),
      },
    });

  const grow = ({ id, name, size_bytes, sandbox }: Drive) => {
    const wakes = sandbox ? " This wakes its sandbox." : "";
    ask({
      title: `Grow ${name ?? id}`,
      body: <SizeField hint={`It has ${bytes(size_bytes)} now, and can never shrink.${wakes}`} />,
      action: {
        name: "Grow drive",
        run: (values) => {
          const wanted = sizeOf(values);
          if (wanted === undefined) throw new FieldError("size_bytes", "Enter its new size");
          return drives.update(id, { size_bytes: wanted }).then(done);
        },
      },
    });
  };

  const fork = ({ id, name, durability }: Drive) =>
    ask({
      title: `Fork ${name ?? id}`,
      body: (
        <>
          <TextField
            name="name"
            label="Name (optional)"
            hint="The new drive holds what this one does now."
          />
          <DurabilityField initial={durability} />
        </>
      ),
      action: {
        name: "Fork drive",
        run: (values) => drives.fork(id, identityOf(values)).then(done),
      },
    });

  const remove = ({ id, name }: Drive) =>
    ask({
      title: `Delete ${name ?? id}?`,
      body: "All of its data is erased. This cannot be undone. Its forks stay.",
      action: { name: "Delete drive", danger: true, run: () => drives.delete(id).then(done) },
    });

  return { create, grow, fork, remove };
}
