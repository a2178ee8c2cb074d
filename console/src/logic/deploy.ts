/** From the form that deploys a cube to its request. What the form does not show is left alone. */

import type { App, CubeSettings, Region } from "glac";
import { commandLine, MIB } from "./format.ts";
import { REGIONS } from "./hosts.ts";
import { FieldError, integer, pairs, required, text } from "./values.ts";

export const KINDS = { stateless: "Stateless", keys: "One for each key", drive: "With a drive" };
export type Kind = keyof typeof KINDS;

export function kindOf(cube: App | undefined): Kind {
  return cube?.keys ? "keys" : cube?.drive ? "drive" : "stateless";
}

/** A text as a field holds it, which is with no line ends. */
const inField = (value: string) => value.replace(/[\r\n]/g, "");

/** With `base`, the changes to that cube. An empty field means the default. */
export function settingsOf(values: FormData, kind: Kind, base?: App): CubeSettings {
  const whole = (name: string) => integer(values, name) ?? null;
  // A field that does not apply to this kind is not there.
  const scale = (name: string) => (values.has(`scale.${name}`) ? whole(`scale.${name}`) : null);
  const memory = whole("limits.memory_bytes");
  return {
    image: required(values, "image", "Enter an image"),
    ...commandOf(values, base),
    port: whole("port"),
    public: values.has("public"),
    limits: { vcpus: whole("limits.vcpus"), memory_bytes: memory && memory * MIB },
    scale: {
      min: scale("min"),
      max: scale("max"),
      concurrency: scale("concurrency"),
      sleep_after_seconds: scale("sleep_after_seconds"),
    },
    keys: kind === "keys" ? { ...base?.keys, ...keyPlace(values) } : null,
    drive: kind === "drive" ? { ...base?.drive, ...drivePlace(values) } : null,
    checkpoint: kind === "stateless" ? null : undefined,
    regions: regionsOf(values, base?.regions ?? []),
    env: variablesOf(values, base?.env ?? {}),
    secret_env: pairs(values, "secret_env"),
  };
}

/** An untouched command is not sent, since a list would come back as a line for the shell. */
function commandOf(values: FormData, base: App | undefined): CubeSettings {
  const command = text(values, "command");
  if ((command ?? "") === inField(commandLine(base?.command ?? "")).trim()) return {};
  return command === undefined ? { command: null } : { command, args: null };
}

/** An untouched value keeps its line ends. */
function variablesOf(values: FormData, before: Record<string, string>): Record<string, string> {
  const known = new Map(Object.entries(before));
  const entries = Object.entries(pairs(values, "env")).map(([name, value]) => {
    const old = known.get(name);
    return [name, old !== undefined && inField(old) === value ? old : value] as const;
  });
  return Object.fromEntries(entries);
}

/** Those that it had keep their order, since the first answers for the regions that it is not in. */
function regionsOf(values: FormData, before: Region[]): Region[] {
  const chosen = values.getAll("regions");
  return [...new Set([...before, ...REGIONS])].filter((region) => chosen.includes(region));
}

function keyPlace(values: FormData) {
  const header = text(values, "keys.header") ?? null;
  const path_segment = integer(values, "keys.path_segment") ?? null;
  if ((header === null) === (path_segment === null)) {
    throw new FieldError("keys.header", "Enter either a header or a segment of the path");
  }
  return { header, path_segment };
}

function drivePlace(values: FormData) {
  return {
    name: required(values, "drive.name", "Enter the drive's name"),
    path: required(values, "drive.path", "Enter where it is mounted"),
  };
}
