"""A call, as it is to be sent."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Generic, TypeVar
from urllib.parse import quote, urlencode

from ._model import Model

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Request(Generic[M]):
    method: str
    path: str
    query: Mapping[str, object]
    headers: Mapping[str, str]
    content: bytes | None
    answer: type[M]
    repeatable: bool
    """Whether sending it twice does no more than sending it once."""

    @property
    def target(self) -> str:
        """The path and the query, without the parameters that are `None`."""
        pairs = [
            (name, _parameter(value))
            for name, values in self.query.items()
            for value in (values if isinstance(values, list) else [values])
            if value is not None
        ]
        return f"{self.path}?{urlencode(pairs, quote_via=quote)}" if pairs else self.path


@dataclass(frozen=True)
class Operation(Generic[M]):
    method: str
    template: str
    answer: type[M]
    keyed: bool = False
    """Whether it takes an `Idempotency-Key`."""

    def __call__(
        self,
        *segments: str | int,
        query: Mapping[str, object] | None = None,
        body: Mapping[str, object] | bytes | None = None,
        repeatable: bool | None = None,
    ) -> Request[M]:
        """A request, with `segments` for the template's blanks.

        Unless `repeatable` says otherwise, only a POST that takes no key is unsafe to repeat.
        """
        if repeatable is None:
            repeatable = self.keyed or self.method != "POST"
        headers = {}
        if self.keyed and repeatable:
            headers["Idempotency-Key"] = os.urandom(16).hex()
        if isinstance(body, bytes):
            headers["Content-Type"] = "application/octet-stream"
        elif body is not None:
            headers["Content-Type"] = "application/json"
            body = json.dumps(body, ensure_ascii=False, allow_nan=False, default=_plain).encode()
        values = map(_segment, segments)
        parts = [next(values) if part[:1] == "{" else part for part in self.template.split("/")]
        path = "/".join(parts)
        return Request(self.method, path, query or {}, headers, body, self.answer, repeatable)


def present(**fields: object) -> dict[str, object]:
    """A body of the arguments that were given."""
    return {name: value for name, value in fields.items() if value is not None}


def with_checkpoint(fields: Mapping[str, object]) -> Mapping[str, object]:
    """Fields as the API takes them, where `checkpoint` is never a bare number."""
    if type(seconds := fields.get("checkpoint")) is int:
        return {**fields, "checkpoint": {"every_seconds": seconds}}
    return fields


def to_bytes(data: str | bytes) -> bytes:
    if isinstance(data, str):
        return data.encode()
    # `bytes(7)` would be seven zeros, where a view refuses all but buffers.
    return data if isinstance(data, bytes) else memoryview(data).tobytes()


def _segment(value: str | int) -> str:
    # These would vanish from the path, and the call would go to another route.
    if not isinstance(value, str | int) or value in ("", ".", ".."):
        raise ValueError(f"{value!r} is no id or name")
    return quote(str(value), safe="")


def _parameter(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value if isinstance(value, str | int) else _plain(value))


def _plain(value: object) -> object:
    """What JSON makes of the types that it does not know."""
    match value:
        case datetime() if value.utcoffset() is None:
            raise ValueError(f"{value} has no time zone; give one, as `datetime.now(UTC)` does")
        case date():
            return value.isoformat()
        case os.PathLike():
            return os.fspath(value)
        case Model():
            return value.raw
        case Mapping():
            return dict(value)
        case Sequence() if not isinstance(value, bytes | bytearray | memoryview):
            return list(value)
    raise TypeError(f"a value of type {type(value).__name__} cannot be sent to the server")
