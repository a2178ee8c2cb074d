/** Reading what was entered in a form. */

/** Input that cannot be put in a request at all. Whatever can is for the server to judge. */
export class FieldError extends Error {
  constructor(
    readonly field: string,
    message: string,
  ) {
    super(message);
  }
}

export function text(values: FormData, name: string): string | undefined {
  const value = values.get(name);
  return (typeof value === "string" && value.trim()) || undefined;
}

export function required(values: FormData, name: string, ifMissing: string): string {
  const value = text(values, name);
  if (value === undefined) throw new FieldError(name, ifMissing);
  return value;
}

function numeric(values: FormData, name: string, shape: RegExp, what: string): number | undefined {
  const value = text(values, name);
  if (value === undefined) return undefined;
  if (!shape.test(value)) throw new FieldError(name, `“${value}” is not ${what}`);
  return Number(value);
}

export function integer(values: FormData, name: string): number | undefined {
  return numeric(values, name, /^\d{1,15}$/, "a whole number");
}

export function decimal(values: FormData, name: string): number | undefined {
  return numeric(values, name, /^(\d{1,15}\.?|\d{0,15}\.\d+)$/, "a number such as 12.50");
}

/** The rows of a list of keys and values, but for the blank ones. */
export function pairs(values: FormData, name: string): Record<string, string> {
  const column = (part: string) => values.getAll(`${name}.${part}`) as string[];
  const entered = column("value");
  const found = new Map<string, string>();
  for (const [index, typed] of column("key").entries()) {
    const [key, value] = [typed.trim(), entered[index] ?? ""];
    if (key === "" && value === "") continue;
    if (key === "") throw new FieldError(name, `The value “${value}” has no name`);
    if (found.has(key)) throw new FieldError(name, `“${key}” is there twice`);
    found.set(key, value);
  }
  return Object.fromEntries(found);
}
