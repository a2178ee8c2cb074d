"""What `glac-run-agent` writes.

Its stdout is JSON lines: the CLI's own events, and among them lines with the single key `glac`.
The first says `started` or `refused`, one gives the `conversation`, and the last the `result`.
"""

import json
from typing import Any

from ._text import KEPT_BYTES, Lines, Tail
from .results import Output

STDERR_BYTES = 1 << 20


class Transcript:
    """One reading of an agent's output, from its start."""

    def __init__(self) -> None:
        self.started = False
        self.refusal: str | None = None
        self.conversation: str | None = None
        self.ok = False
        self.text = ""
        self._lines = Lines()
        self._stderr = Tail(STDERR_BYTES)

    @property
    def stderr(self) -> str:
        return self._stderr.of("stderr").decode(errors="replace")

    def feed(self, output: Output) -> list[dict[str, Any]]:
        """The CLI's events that this piece completes."""
        if output.dropped:
            # Only an agent that has started writes enough for some to be dropped.
            self._lines, self.started = Lines(), True
        if output.stream != "stdout":
            self._stderr.add(output)
            return []
        events = []
        for line in self._lines.feed(output.data):
            try:
                value = json.loads(line)
            except (RecursionError, ValueError):
                continue  # Such as the rest of a line whose start was dropped.
            match value:
                case {"glac": note, **others} if not others:
                    self._note(note)
                case dict():
                    events.append(value)
        # The guest decides where a line ends, and must not be able to fill this machine's memory.
        if len(self._lines.rest) > KEPT_BYTES:
            self._lines = Lines()
        return events

    def _note(self, note: object) -> None:
        match note:
            case {"started": True}:
                self.started = True
            case {"refused": str(message)}:
                self.refusal = message
            case {"conversation": str(conversation)}:
                self.conversation = conversation
            case {"result": {"ok": bool(ok), "text": str(text)}}:
                self.ok, self.text = ok, text
