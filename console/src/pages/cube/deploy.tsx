/** The form for a new cube, and for a new version of one. */

import type { App, Cube } from "glac";
import { useState } from "preact/hooks";
import { DEFAULT_MAX, DEFAULT_MEMORY_BYTES } from "../../logic/cubes.ts";
import { type Kind, kindOf, KINDS, settingsOf } from "../../logic/deploy.ts";
import { commandLine, MIB } from "../../logic/format.ts";
import { required } from "../../logic/values.ts";
import { href, navigate } from "../../state/router.ts";
import { useSession } from "../../state/session.ts";
import { optionsOf, Segments } from "../../ui/button.tsx";
import { Form, FormFault, Section, Submit, TextField } from "../../ui/form.tsx";
import { Page } from "../../ui/layout.tsx";
import { PairsField } from "../../ui/pairs.tsx";
import { ImageField } from "../image-field.tsx";
import { RegionsField } from "../region-field.tsx";

const ABOUT: Record<Kind, string> = {
  stateless: "Copies start as requests come, and any of them may get any request.",
  keys: "Each key has one, which keeps its memory and its disk.",
  drive: "There is exactly one, and its drive is kept from version to version.",
};

export function DeployPage({ cube }: { cube?: Cube }) {
  const { glac } = useSession();
  const base = cube?.info;
  const [kind, setKind] = useState(kindOf(base));
  const title = cube ? `New version of ${cube.name}` : "New cube";
  const back = cube
    ? { href: href(`cubes/${cube.id}`), name: cube.name }
    : { href: href("cubes"), name: "Cubes" };

  const deploy = async (values: FormData) => {
    const name = cube?.name ?? required(values, "name", "Enter a name");
    const settings = settingsOf(values, kind, base);
    await cube?.deploy({ ...settings, wait: false });
    const { id } = cube ?? (await glac.cubes.create(name, settings));
    navigate(href(`cubes/${id}/versions`));
  };

  const memory = base?.limits.memory_bytes;
  return (
    <Page title={title} back={back} slim>
      <Form class="card" label={title} onSubmit={deploy}>
        <Section
          title="Service"
          about={
            cube
              ? "Requests move to the new version once it is ready."
              : "What to run, and where it listens."
          }
        >
          {!cube && (
            <TextField
              name="name"
              label="Name"
              hint="Of a-z, 0-9 and -. It is part of the address."
              autofocus
            />
          )}
          <ImageField defaultValue={base?.image} />
          <TextField
            name="command"
            label="Command"
            placeholder="The image's own"
            hint="What you type here runs under sh -c."
            defaultValue={commandLine(base?.command ?? "")}
          />
          <NumberField name="port" label="Port" initial={base?.port} />
          <label class="check">
            <input type="checkbox" name="public" defaultChecked={base?.public ?? true} />
            Public: it has an address that anyone may use
          </label>
        </Section>
        <Section title="Instances" about={ABOUT[kind]}>
          <Segments label="Instances" value={kind} options={optionsOf(KINDS)} onChange={setKind} />
          <KindFields key={kind} kind={kind} base={base} />
          <div class="abreast">
            <NumberField name="limits.vcpus" label="vCPUs" initial={base?.limits.vcpus} unset={1} />
            <NumberField
              name="limits.memory_bytes"
              label="Memory (MiB)"
              initial={memory && memory / MIB}
              unset={DEFAULT_MEMORY_BYTES / MIB}
            />
            <NumberField
              name="scale.sleep_after_seconds"
              label="Sleep after (seconds)"
              initial={base?.scale.sleep_after_seconds}
              unset={30}
            />
          </div>
          <RegionsField initial={base?.regions} />
        </Section>
        <Section title="Environment" about="A secret's value is read as each instance is made.">
          <PairsField
            name="env"
            label="Variables"
            noun="variable"
            example={["NAME", "value"]}
            initial={base?.env}
          />
          <PairsField
            name="secret_env"
            label="Variables from secrets"
            noun="secret"
            example={["NAME", "the secret's name"]}
            initial={base?.secret_env}
          />
        </Section>
        <footer>
          <FormFault />
          <a class="button push" href={back.href}>
            Cancel
          </a>
          <Submit>Deploy</Submit>
        </footer>
      </Form>
    </Page>
  );
}

function KindFields({ kind, base }: { kind: Kind; base: App | undefined }) {
  const { keys, drive, scale } = base ?? {};
  const min = <NumberField name="scale.min" label="Always awake" initial={scale?.min} unset={0} />;
  const concurrency = (
    <NumberField
      name="scale.concurrency"
      label="Requests at once"
      initial={scale?.concurrency}
      unset={100}
    />
  );
  if (kind === "keys") {
    return (
      <div class="abreast">
        <TextField name="keys.header" label="Key in the header" defaultValue={keys?.header ?? ""} />
        <NumberField
          name="keys.path_segment"
          label="Or in path segment"
          initial={keys?.path_segment}
        />
      </div>
    );
  }
  return (
    <>
      {kind === "drive" && (
        <div class="abreast">
          <TextField name="drive.name" label="Drive" defaultValue={drive?.name} />
          <TextField name="drive.path" label="Mounted at" defaultValue={drive?.path} />
        </div>
      )}
      <div class="abreast">
        {min}
        {kind === "stateless" && (
          <NumberField name="scale.max" label="At most" initial={scale?.max} unset={DEFAULT_MAX} />
        )}
        {concurrency}
      </div>
    </>
  );
}

interface NumberProps {
  name: string;
  label: string;
  initial: number | null | undefined;
  /** What it comes to if it is left empty. */
  unset?: number;
}

function NumberField({ initial, unset, ...field }: NumberProps) {
  return (
    <TextField
      {...field}
      inputMode="numeric"
      defaultValue={initial?.toString()}
      placeholder={unset?.toString()}
    />
  );
}
