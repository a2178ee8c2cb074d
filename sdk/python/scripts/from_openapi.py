"""Writes Python for the API's description: answers, requests and operations."""

import keyword
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

Schema = dict[str, Any]

SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}

# Requests less the fields that the SDK takes as arguments of its own.
COMMAND_FIELDS = {"command", "encoding", "open_stdin", "stdin", "tty"}
OPTIONS = {
    "CommandOptions": ("run", COMMAND_FIELDS),
    "RunOnceOptions": ("run_once", COMMAND_FIELDS),
    "CodeOptions": ("run_code", {"code"}),
    "PlanOptions": ("create_plan", {"name"}),
}

# Requests whose `checkpoint` may also be a number of seconds, which `with_checkpoint` spells out.
WITH_SECONDS = "CreateSandbox", "UpdateSandbox", "CreateVersion", "DeploymentApp"


class Api:
    def __init__(self, document: Schema) -> None:
        self._schemas = {name: merged(s) for name, s in document["components"]["schemas"].items()}
        self._operations = {
            operation["operationId"]: {**operation, "method": method.upper(), "path": path}
            for path, methods in document["paths"].items()
            for method, operation in methods.items()
        }
        for name in WITH_SECONDS:
            self._schemas[name]["properties"]["checkpoint"]["oneOf"].append({"type": "integer"})

    def types(self) -> str:
        roots = [name for each in self._operations.values() for name in references(answer(each))]
        head = '''"""What the server answers with."""

            from datetime import datetime
            from typing import Any, Literal, TypeAlias

            from ._model import Model
        '''
        # These two come only within streams.
        return module(head, (model(*each) for each in self._closure([*roots, "Exit", "FileEvent"])))

    def params(self) -> str:
        roots = [name for each in self._operations.values() for name in references(body(each))]
        # `SandboxStatus` is sent only in a query.
        schemas = list(self._closure([*roots, "SandboxStatus"]))
        for name, (operation, taken) in OPTIONS.items():
            whole = self._schemas[next(references(body(self._operations[operation])))]
            fields = {k: v for k, v in whole["properties"].items() if k not in taken}
            schemas.append((name, {**whole, "properties": fields}))
        head = '''"""What calls take, as keyword arguments and as the dictionaries within them."""

            from collections.abc import Mapping, Sequence
            from datetime import datetime
            from typing import Any, Literal, Required, TypeAlias, TypedDict
        '''
        return module(head, (typed_dict(*each) for each in schemas))

    def operations(self) -> str:
        def constant(name: str, operation: Schema) -> str:
            result = next((f"types.{name}" for name in references(answer(operation))), "Model")
            keyed = any(p["name"] == "Idempotency-Key" for p in operation.get("parameters", []))
            arguments = f"{operation['method']!r}, {operation['path']!r}, {result}"
            return f"{name.upper()} = Operation({arguments}{', keyed=True' * keyed})"

        head = '''"""Every route of the API."""

            from . import types
            from ._model import Model
            from ._request import Operation
        '''
        return module(head, (constant(*each) for each in sorted(self._operations.items())))

    def _closure(self, roots: Iterable[str]) -> Iterator[tuple[str, Schema]]:
        """These schemas and all that they refer to, each after those that it needs."""
        seen: set[str] = set()

        def visit(names: Iterable[str]) -> Iterator[tuple[str, Schema]]:
            for name in sorted(names):
                if name not in seen:
                    seen.add(name)
                    yield from visit(references(self._schemas[name]))
                    yield name, self._schemas[name]

        return visit(roots)


def merged(schema: Schema) -> Schema:
    """An object that is described in parts, as one."""
    if not (parts := schema.get("allOf")):
        return schema
    properties = {name: field for part in parts for name, field in part["properties"].items()}
    required = [name for part in parts for name in part.get("required", [])]
    return {
        "description": schema.get("description"),
        "properties": properties,
        "required": required,
    }


def body(operation: Schema) -> object:
    return operation.get("requestBody", {}).get("content", {}).get("application/json")


def answer(operation: Schema) -> object:
    """The JSON of a success, if it has any."""
    successes = [each for status, each in operation["responses"].items() if status[0] == "2"]
    return [each.get("content", {}).get("application/json") for each in successes]


def references(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if "$ref" in node:
            yield node["$ref"].rpartition("/")[2]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from references(child)


def annotation(schema: Schema, *, request: bool) -> str:
    if "$ref" in schema:
        return next(references(schema))
    if "oneOf" in schema:
        options = [annotation(each, request=request) for each in schema["oneOf"]]
        return " | ".join(sorted(options, key="None".__eq__))
    if "enum" in schema:
        # A newer server may answer with a value that is not listed.
        return f"Literal{schema['enum']!r}" + ("" if request else " | str")
    if "allOf" in schema:
        raise ValueError(f"only a named object may have `allOf`: {schema}")
    match schema.get("type"):
        case None:
            return "Any"
        case list(kinds):
            return annotation({"oneOf": [{**schema, "type": k} for k in kinds]}, request=request)
        case "array":
            items = annotation(schema["items"], request=request)
            return f"Sequence[{items}]" if request else f"list[{items}]"
        case "object":
            values = annotation(schema.get("additionalProperties") or {}, request=request)
            return f"Mapping[str, {values}]" if request else f"dict[str, {values}]"
        case "string" if schema.get("format") == "date-time":
            return "datetime | str" if request else "datetime"
        case kind:
            return SCALARS[kind]


def model(name: str, schema: Schema) -> str:
    if "properties" not in schema:
        return alias(name, schema, request=False)
    lines = [f"class {name}(Model):", docstring(schema, "    "), ""]
    for field, inner in schema["properties"].items():
        hint = annotation(inner, request=False)
        # `Model` reads a missing list, map or flag as an empty one.
        has_empty = hint.startswith(("list[", "dict[", "bool")) or hint.endswith("None")
        if field not in schema.get("required", []) and not has_empty:
            hint += " | None"
        attribute = f"{field}_" if keyword.iskeyword(field) else field
        lines += [f"    {attribute}: {hint}", docstring(inner, "    ")]
    return "\n".join(line for line in lines if line is not None)


def typed_dict(name: str, schema: Schema) -> str:
    if "properties" not in schema:
        return alias(name, schema, request=True)
    hints = {
        field: annotation(inner, request=True) for field, inner in schema["properties"].items()
    }
    for field in hints.keys() & schema.get("required", []):
        hints[field] = f"Required[{hints[field]}]"
    if any(map(keyword.iskeyword, hints)):
        fields = ", ".join(f"{field!r}: {hint}" for field, hint in hints.items())
        return f"{name} = TypedDict({name!r}, {{{fields}}}, total=False)"
    lines = [f"class {name}(TypedDict, total=False):", docstring(schema, "    "), ""]
    for field, hint in hints.items():
        lines += [f"    {field}: {hint}", docstring(schema["properties"][field], "    ")]
    return "\n".join(line for line in lines if line is not None)


def alias(name: str, schema: Schema, *, request: bool) -> str:
    definition = f"{name}: TypeAlias = {annotation(schema, request=request)}"
    return "\n".join(filter(None, [definition, docstring(schema, "")]))


def docstring(schema: Schema, indent: str) -> str | None:
    described = (each.get("description") for each in [schema, *schema.get("oneOf", [])])
    text = next(filter(None, described), None)
    if text is None:
        return None
    text = " ".join(text.split()).replace("\\", "\\\\").replace('"', '\\"')
    wrapped = textwrap.wrap(text, 94 - len(indent), break_on_hyphens=False)
    return textwrap.indent('"""' + "\n".join(wrapped) + '"""', indent)


def module(head: str, definitions: Iterable[str]) -> str:
    return "\n".join([*map(str.strip, head.splitlines()), *definitions, ""])
