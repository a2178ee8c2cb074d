"""Answers that the client puts together itself."""

import base64
from dataclasses import dataclass
from typing import Any, Literal

from . import types


@dataclass(frozen=True, slots=True)
class Output:
    """A piece of a command's output. A terminal has only `stdout`."""

    stream: Literal["stdout", "stderr"] | str
    offset: int
    """The position of its first byte, counted across both streams."""
    data: bytes
    text: str
    """`data` as UTF-8. A character that is split between pieces is whole in the later one."""
    dropped: int = 0
    """How many bytes just before these were no longer kept when the reader came to them."""

    @property
    def end(self) -> int:
        """The position to carry on from."""
        return self.offset + len(self.data)


class RunResult(types.RunResult):
    """How a command ended, and its output as text and as bytes."""

    def __init__(self, fields: dict[str, Any], stdout: bytes, stderr: bytes) -> None:
        texts = {
            "stdout": stdout.decode(errors="replace"),
            "stderr": stderr.decode(errors="replace"),
        }
        super().__init__(fields | texts)
        self.stdout_bytes = stdout
        self.stderr_bytes = stderr


class RichResult(types.RichResult):
    """A value or a display, in each form that the kernel has for it. The others are `None`."""

    @property
    def text(self) -> str | None:
        return self._text("text/plain")

    @property
    def html(self) -> str | None:
        return self._text("text/html")

    @property
    def markdown(self) -> str | None:
        return self._text("text/markdown")

    @property
    def svg(self) -> str | None:
        return self._text("image/svg+xml")

    @property
    def latex(self) -> str | None:
        return self._text("text/latex")

    @property
    def json(self) -> Any:
        return self.data.get("application/json")

    @property
    def png(self) -> bytes | None:
        return self._bytes("image/png")

    @property
    def jpeg(self) -> bytes | None:
        return self._bytes("image/jpeg")

    def _text(self, mime: str) -> str | None:
        value = self.data.get(mime)
        return value if isinstance(value, str) else None

    def _bytes(self, mime: str) -> bytes | None:
        text = self._text(mime)
        return None if text is None else base64.b64decode(text)

    def __repr__(self) -> str:
        return f"RichResult(main={self.main}, text={self.text!r}, types={list(self.data)})"


class CodeResult(types.CodeResult):
    """What some code printed, showed and raised."""

    # A list is invariant, but nothing adds to this one.
    results: list[RichResult]  # type: ignore[assignment]

    @property
    def text(self) -> str | None:
        """The value of the code's last expression, as text."""
        return next((result.text for result in self.results if result.main), None)


@dataclass(frozen=True, slots=True)
class AgentResult:
    """How a coding agent's run ended."""

    ok: bool
    """Whether the agent finished its turn, and reported no error."""
    text: str
    """Its last message. Empty if it was killed."""
    conversation: str | None
    cancelled: bool
    timed_out: bool
    exit_code: int
    stderr: str
