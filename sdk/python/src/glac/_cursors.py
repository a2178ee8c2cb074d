"""Places in the API's streams of JSON lines.

A cursor does no I/O. It says what to ask for and what each line means, so that a transport can
read its stream, each item once, over as many connections as it takes. Each passes over lines that
it does not know, since a newer server may have more to tell.
"""

import base64
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from . import _operations as op
from . import types
from ._answer import api_error, broken
from ._request import Request
from ._text import OutputDecoder
from .results import CodeResult, Output, RichResult

T = TypeVar("T")


class Cursor(ABC, Generic[T]):
    finished = False
    """Whether the stream's last line has come."""
    resumes = True
    """Whether a new connection carries on, so that each item is progress."""

    @abstractmethod
    def request(self) -> Request[Any]:
        """The request for the next connection."""

    @abstractmethod
    def take(self, line: dict[str, Any]) -> Sequence[T]:
        """The new items in a line."""

    def ended(self, *, whole: bool) -> None:
        """Called when an answer ends with no last line; `whole` unless it was within a line."""
        raise broken("the answer ended early")


class OutputCursor(Cursor[Output]):
    def __init__(self, sandbox: str, command: str, offset: int, follow: bool) -> None:
        self.exit: types.Exit | None = None
        self._ids = sandbox, command
        self._follow = follow
        self._decoder = OutputDecoder(offset)

    def request(self) -> Request[Any]:
        query = {"offset": self._decoder.position, "follow": self._follow}
        return op.READ_OUTPUT(*self._ids, query=query)

    def take(self, line: dict[str, Any]) -> Sequence[Output]:
        match line:
            case {"offset": int(offset), "stream": str(stream), "data": str(data)}:
                output = self._decoder.feed(stream, offset, base64.b64decode(data))
                return [output] if output else []
            case {"offset": int(offset), "dropped": int(dropped)}:
                self._decoder.skip_to(offset + dropped)
            case {"exit": dict(fields)}:
                self.exit, self.finished = types.Exit(fields), True
                return self._decoder.finish()
            case {"error": dict(fields)}:
                raise api_error(fields)
        return []

    def ended(self, *, whole: bool) -> None:
        if self._follow or not whole:
            super().ended(whole=whole)
        self.finished = True


class EventCursor(Cursor[types.Event]):
    def __init__(self, after: str | None, sandbox: str | None) -> None:
        self._after, self._sandbox = after, sandbox

    def request(self) -> Request[Any]:
        query = {"after": self._after, "sandbox": self._sandbox, "follow": True}
        return op.LIST_EVENTS(query=query)

    def take(self, line: dict[str, Any]) -> Sequence[types.Event]:
        match line:
            case {"id": str()}:
                event = types.Event(line)
                self._after = event.id
                # Its name may have gone by the next connection.
                self._sandbox = self._sandbox and event.sandbox
                return [event]
            case {"error": dict(fields)}:
                raise api_error(fields)
        return []


class LogCursor(Cursor[types.AppLog]):
    def __init__(self, cube: str, tail: int | None, after: str | None) -> None:
        self._cube, self._tail, self._after = cube, tail, after

    def request(self) -> Request[Any]:
        query = {"tail": self._tail, "cursor": self._after, "follow": True}
        return op.APP_LOGS(self._cube, query=query)

    def take(self, line: dict[str, Any]) -> Sequence[types.AppLog]:
        match line:
            case {"id": str(after)}:
                self._after = after
                return [types.AppLog(line)]
            case {"error": dict(fields)}:
                raise api_error(fields)
        return []

    def ended(self, *, whole: bool) -> None:
        if not whole:
            super().ended(whole=whole)
        self.finished = True


class PullCursor(Cursor[types.Progress]):
    resumes = False
    image: types.Image
    """Set once it has finished."""

    def __init__(self, body: Mapping[str, object]) -> None:
        self._request = op.PULL_IMAGE(body=body, repeatable=True)

    def request(self) -> Request[Any]:
        return self._request

    def take(self, line: dict[str, Any]) -> Sequence[types.Progress]:
        match line:
            case {"progress": dict(fields)}:
                return [types.Progress(fields)]
            case {"image": dict(fields)}:
                self.image, self.finished = types.Image(fields), True
            case {"error": dict(fields)}:
                raise api_error(fields)
        return []


class CodeCursor(Cursor[tuple[str, Any]]):
    """Gives `stdout`, `stderr` and `result`, each with its value.

    The same key replays the same lines from the start, so it resumes by counting them.
    """

    def __init__(self, sandbox: str, body: Mapping[str, object]) -> None:
        self._request = op.RUN_CODE(sandbox, query={"stream": True}, body=body)
        self._taken = self._to_skip = 0
        self._parts: dict[str, list[Any]] = {"stdout": [], "stderr": [], "result": []}
        self._last: dict[str, Any] = {}

    def request(self) -> Request[Any]:
        self._to_skip = self._taken
        return self._request

    def take(self, line: dict[str, Any]) -> Sequence[tuple[str, Any]]:
        if self._to_skip and "error" not in line:
            self._to_skip -= 1
            return []
        self._taken += 1
        # An error ends it too, however retryable, since a replay would end in the same one.
        if "end" in line or "error" in line:
            self._last, self.finished = line, True
        for kind in self._parts.keys() & line.keys():
            self._parts[kind].append(line[kind])
            return [(kind, RichResult(line[kind]) if kind == "result" else line[kind])]
        return []

    def result(self) -> CodeResult:
        if "end" not in self._last:
            raise api_error(self._last["error"])
        texts = {stream: "".join(self._parts[stream]) for stream in ("stdout", "stderr")}
        return CodeResult({**self._last["end"], **texts, "results": self._parts["result"]})
