// Bundles src/ into dist/, which the server embeds. With --check, fails if dist/ is out of date.

import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { build } from "esbuild";

const root = import.meta.dirname;

const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: [
    { in: "src/main.tsx", out: "console" },
    { in: "src/styles/index.css", out: "console" },
    { in: "src/index.html", out: "index" },
    { in: "src/icon.svg", out: "icon" },
  ],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: "dist",
  target: "es2023",
  bundle: true,
  minify: true,
  legalComments: "none",
  metafile: true,
  write: false,
});

/** A comment with the whole licence of each package that has a part in the file. */
async function notices(output) {
  const inputs = Object.keys(metafile.outputs[output].inputs);
  const folders = inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
  let comments = "";
  for (const folder of [...new Set(folders)].sort()) {
    const read = (file) => readFile(join(root, folder, file), "utf8");
    const { name, version } = JSON.parse(await read("package.json"));
    comments += `/*! ${name} ${version}\n\n${(await read("LICENSE")).trim()}\n*/\n`;
  }
  return comments;
}

for (const { path, text } of outputFiles) {
  const output = relative(root, path);
  const content = text + (await notices(output));
  if (!process.argv.includes("--check")) {
    await mkdir(join(root, "dist"), { recursive: true });
    await writeFile(path, content);
  } else if (content !== (await readFile(path, "utf8").catch(() => undefined))) {
    console.error(`console/${output} is out of date; run \`npm run build -w console\``);
    process.exitCode = 1;
  }
}
