// Writes src/generated from docs/openapi.json. With --check, fails if that would change anything.

import { readFile, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { format, resolveConfig } from "prettier";

const HEADER = "// Generated from docs/openapi.json by `npm run generate`. Do not edit.\n\n";

/** Schemas whose names are taken by JavaScript, by the DOM or by the SDK's handles. */
const RENAMED = {
  Error: "ErrorInfo",
  Event: "SandboxEvent",
  Image: "ImageInfo",
  Sandbox: "SandboxInfo",
};

const inPackage = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const api = JSON.parse(await readFile(inPackage("../../docs/openapi.json"), "utf8"));
const { schemas } = api.components;
const operations = Object.entries(api.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, operation]) => ({ path, method, ...operation })),
);

const referent = (reference) => reference.split("/").at(-1);
const typeName = (name) => RENAMED[name] ?? name;

/** The names of all the schemas that `value` leads to. */
function reachable(value, found = new Set()) {
  if (value?.$ref && !found.has(referent(value.$ref))) {
    found.add(referent(value.$ref));
    reachable(schemas[referent(value.$ref)], found);
  } else if (typeof value === "object" && value !== null) {
    for (const inner of Object.values(value)) reachable(inner, found);
  }
  return found;
}

function comment(schema) {
  const text = schema.description ?? schema.oneOf?.find((one) => one.description)?.description;
  const lines = text?.replaceAll("*/", "*\\/").split("\n") ?? [];
  if (lines.length <= 1) return text ? `/** ${lines[0]} */\n` : "";
  return `/**\n${lines.map((line) => ` * ${line}`.trimEnd()).join("\n")}\n */\n`;
}

function typeOf(schema, prefix = "") {
  const inner = (part) => typeOf(part, prefix);
  if (schema.$ref) return prefix + typeName(referent(schema.$ref));
  if (schema.oneOf) return schema.oneOf.map(inner).join(" | ");
  if (schema.allOf) return schema.allOf.map((part) => `(${inner(part)})`).join(" & ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (Array.isArray(schema.type)) {
    return schema.type.map((type) => inner({ ...schema, type })).join(" | ");
  }
  switch (schema.type) {
    case "integer":
      return "number";
    case "array":
      return `(${inner(schema.items)})[]`;
    case "object":
      if (!schema.properties) return `Record<string, ${inner(schema.additionalProperties || {})}>`;
      return `{\n${Object.entries(schema.properties)
        .map(([name, field]) => {
          const mark = schema.required?.includes(name) ? "" : "?";
          return `${comment(field)}${JSON.stringify(name)}${mark}: ${inner(field)};\n`;
        })
        .join("")}}`;
    default:
      return schema.type ?? "unknown";
  }
}

function schemaModule() {
  const inAnswers = reachable(operations.map((operation) => operation.responses));
  const declarations = Object.entries(schemas).map(([name, schema]) => {
    // A newer server may answer with a value that is not listed yet.
    const others = schema.enum && inAnswers.has(name) ? " | (string & {})" : "";
    return schema.properties
      ? `${comment(schema)}export interface ${typeName(name)} ${typeOf(schema)}`
      : `${comment({ description: schema.description })}export type ${typeName(name)} = ${typeOf(schema)}${others};`;
  });
  return declarations.join("\n\n");
}

function operationModule() {
  const json = (message) => {
    const schema = message?.content?.["application/json"]?.schema;
    return schema ? typeOf(schema, "schema.") : "never";
  };
  const routes = operations.map(({ operationId, method, path, parameters = [] }) => {
    const keyed = parameters.some(({ name }) => name === "Idempotency-Key");
    return `${operationId}: ["${method.toUpperCase()}", "${path}"${keyed ? ', "keyed"' : ""}],`;
  });
  const shapes = operations.map(
    ({ operationId, path, parameters = [], requestBody, responses }) => {
      const segments = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => `${name}: string`);
      const query = parameters.filter((parameter) => parameter.in === "query");
      const queryType = typeOf(
        {
          type: "object",
          required: query.filter(({ required }) => required).map(({ name }) => name),
          properties: Object.fromEntries(
            query.map(({ name, schema, description }) => [name, { ...schema, description }]),
          ),
        },
        "schema.",
      );
      return `${operationId}: {
      path: [${segments.join(", ")}];
      query: ${query.length > 0 ? queryType : "never"};
      body: ${json(requestBody)};
      answer: ${json(responses[200] ?? responses[201])};
    };`;
    },
  );
  return `import type * as schema from "./schema.js";

    /** Each operation's method and path, and whether it takes an idempotency key. */
    export const ROUTES = {\n${routes.join("\n")}} as const;

    /** What each operation takes and gives, as far as that is JSON. */
    export interface Operations {\n${shapes.join("\n")}}`;
}

for (const [name, source] of [
  ["schema.ts", schemaModule()],
  ["operations.ts", operationModule()],
]) {
  const filepath = inPackage(`src/generated/${name}`);
  const text = await format(HEADER + source, { ...(await resolveConfig(filepath)), filepath });
  if (!process.argv.includes("--check")) {
    await writeFile(filepath, text);
  } else if (text !== (await readFile(filepath, "utf8"))) {
    console.error(`${filepath} is out of date; run \`npm run generate --workspace glac\``);
    process.exitCode = 1;
  }
}
