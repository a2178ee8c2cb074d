/** Choosing where something is to be. */

import type { Region } from "glac";
import { REGIONS, regionName } from "../logic/hosts.ts";
import { SelectField, useNote } from "../ui/form.tsx";

export function RegionField({ hint }: { hint: string }) {
  const options = REGIONS.map((region) => [region, regionName(region)] as const);
  return (
    <SelectField name="region" label="Region" hint={hint} options={[["", "Default"], ...options]} />
  );
}

export function RegionsField({ initial = [] }: { initial?: readonly Region[] }) {
  const { note, ties } = useNote("regions", "With none, it runs in the server's own.");
  return (
    <fieldset class="field" data-field="regions">
      <legend>Regions</legend>
      <div class="abreast">
        {REGIONS.map((region) => (
          <label key={region} class="check">
            <input
              type="checkbox"
              name="regions"
              value={region}
              defaultChecked={initial.includes(region)}
              {...ties}
            />
            {regionName(region)}
          </label>
        ))}
      </div>
      {note}
    </fieldset>
  );
}
