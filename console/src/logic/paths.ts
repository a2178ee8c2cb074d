/** Absolute paths in a guest. */

export function join(folder: string, name: string): string {
  return `${folder.replace(/\/+$/, "")}/${name}`;
}

export function parent(path: string): string {
  return ancestry(path).at(-2)?.path ?? "/";
}

/** The root, each folder below it, and the path itself. */
export function ancestry(path: string): { name: string; path: string }[] {
  const names = path.split("/").filter(Boolean);
  const steps = names.map((name, index) => ({
    name,
    path: `/${names.slice(0, index + 1).join("/")}`,
  }));
  return [{ name: "/", path: "/" }, ...steps];
}
