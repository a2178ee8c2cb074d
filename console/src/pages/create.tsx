import type { CreateSandbox } from "glac";
import { useState } from "preact/hooks";
import { GIB, MIB, size } from "../logic/format.ts";
import { integer, pairs, required, text } from "../logic/values.ts";
import { useLoad } from "../state/load.ts";
import { href, navigate, usePlace } from "../state/router.ts";
import { useSession } from "../state/session.ts";
import { optionsOf, Segments } from "../ui/button.tsx";
import { Form, FormFault, Section, SelectField, Submit, TextField } from "../ui/form.tsx";
import { Page } from "../ui/layout.tsx";
import { PairsField } from "../ui/pairs.tsx";
import { Await } from "../ui/states.tsx";
import { ImageField } from "./image-field.tsx";
import { RegionField } from "./region-field.tsx";

const SOURCES = { image: "Image", template: "Template", snapshot: "Snapshot" };
type Source = keyof typeof SOURCES;

/** The link that opens this page with a source chosen. */
export function createFrom(source: Source, id: string): string {
  return href("sandboxes/_new", { [source]: id });
}

function requestOf(source: Source, values: FormData): CreateSandbox {
  const inBytes = (name: string, unit: number) => {
    const count = integer(values, name);
    return count === undefined ? undefined : count * unit;
  };
  return {
    name: text(values, "name"),
    [source]:
      source === "image" ? text(values, source) : required(values, source, `Choose a ${source}`),
    region: text(values, "region"),
    limits: {
      vcpus: integer(values, "limits.vcpus"),
      memory_bytes: inBytes("limits.memory_bytes", MIB),
      disk_bytes: inBytes("limits.disk_bytes", GIB),
    },
    sleep_after_seconds: values.has("never") ? null : integer(values, "sleep_after_seconds"),
    env: pairs(values, "env"),
    metadata: pairs(values, "metadata"),
  };
}

export function CreatePage() {
  const { glac, fleet } = useSession();
  const { query } = usePlace();
  const options = optionsOf(SOURCES);
  const [source, setSource] = useState(
    options.find(({ value }) => query.has(value))?.value ?? "image",
  );
  const [never, setNever] = useState(false);
  const isCopy = source !== "image";
  const unset = isCopy ? "Inherited" : "Default";

  const create = async (values: FormData) => {
    const { id, info } = await glac.sandboxes.create(requestOf(source, values));
    fleet.put(id, info);
    navigate(href(`sandboxes/${id}`));
  };

  return (
    <Page title="New sandbox" back={{ href: href("sandboxes"), name: "Sandboxes" }} slim>
      <Form class="card" label="New sandbox" onSubmit={create}>
        <Section title="Basics" about="Every field is optional.">
          <TextField
            name="name"
            label="Name"
            hint="Of a-z, 0-9 and -. It works wherever the id does."
            autofocus
          />
          <Segments label="Start from" value={source} options={options} onChange={setSource} />
          {isCopy ? (
            <OriginField key={source} source={source} initial={query.get(source) ?? undefined} />
          ) : (
            <ImageField placeholder="The platform's default" />
          )}
          <RegionField hint="By default the server's own, or the next that has room." />
        </Section>
        <Section
          title="Size"
          about={
            isCopy
              ? "A copy has its source's CPUs and memory."
              : "Left empty, it has the host's base size."
          }
        >
          <div class="abreast">
            <TextField
              name="limits.vcpus"
              label="vCPUs"
              inputMode="numeric"
              placeholder={unset}
              disabled={isCopy}
            />
            <TextField
              name="limits.memory_bytes"
              label="Memory (MiB)"
              inputMode="numeric"
              placeholder={unset}
              disabled={isCopy}
            />
            <TextField
              name="limits.disk_bytes"
              label="Disk (GiB)"
              inputMode="numeric"
              placeholder={unset}
            />
          </div>
        </Section>
        <Section title="Sleep" about="Asleep it keeps its processes, and any use wakes it.">
          <TextField
            name="sleep_after_seconds"
            label="Sleep after (idle seconds)"
            inputMode="numeric"
            placeholder={unset}
            disabled={never}
          />
          <label class="check">
            <input type="checkbox" name="never" checked={never} onChange={() => setNever(!never)} />
            Never sleep
          </label>
        </Section>
        <Section
          title="Details"
          about="Variables reach its commands. Labels filter lists and group usage."
        >
          <PairsField name="env" label="Variables" noun="variable" example={["NAME", "value"]} />
          <PairsField name="metadata" label="Labels" noun="label" example={["key", "value"]} />
        </Section>
        <footer>
          <FormFault />
          <a class="button push" href={href("sandboxes")}>
            Cancel
          </a>
          <Submit>Create sandbox</Submit>
        </footer>
      </Form>
    </Page>
  );
}

function OriginField({ source, initial }: { source: "template" | "snapshot"; initial?: string }) {
  const { glac } = useSession();
  const origins = useLoad(
    async (signal) => {
      const all = await (source === "template" ? glac.templates : glac.snapshots)
        .list({ signal })
        .all();
      return all.map(
        ({ id, name, image, limits }) => [id, `${name ?? id} — ${image}, ${size(limits)}`] as const,
      );
    },
    [source],
  );
  // With no choice made for them, a link to something that has gone cannot start something else.
  const none = (count: number) =>
    ["", count > 0 ? `Choose a ${source}` : `This project has no ${source}s`] as const;
  return (
    <Await loaded={origins}>
      {(options) => (
        <SelectField
          name={source}
          label={SOURCES[source]}
          options={[none(options.length), ...options]}
          initial={initial}
        />
      )}
    </Await>
  );
}
