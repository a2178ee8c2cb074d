"""Making lines and text of bytes that come in arbitrary pieces."""

import codecs
from collections import defaultdict, deque

from .results import Output

KEPT_BYTES = 16 << 20
"""As much of a command's output as the server keeps."""

_Utf8 = codecs.getincrementaldecoder("utf-8")


class Lines:
    """Splits at newlines alone. `httpx` would also split at U+2028, which JSON may hold."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The lines that `chunk` completes, but for blank ones."""
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = bytes(self.rest) + lines[0]
            self.rest.clear()
        self.rest += rest
        return [line for line in lines if line and not line.isspace()]


class OutputDecoder:
    """Keeps the position in a command's output, and each stream's unfinished character."""

    def __init__(self, position: int) -> None:
        self.position = position
        self._dropped = 0
        self._streams: dict[str, codecs.IncrementalDecoder] = defaultdict(lambda: _Utf8("replace"))

    def feed(self, stream: str, offset: int, data: bytes) -> Output | None:
        """What is new in these bytes, if anything. A gap before them counts as dropped."""
        self.skip_to(offset)
        data = data[self.position - offset :]
        if not data:
            return None
        text = self._streams[stream].decode(data)
        output = Output(stream, self.position, data, text, self._dropped)
        self.position, self._dropped = output.end, 0
        return output

    def skip_to(self, position: int) -> None:
        if position > self.position:
            self._dropped += position - self.position
            self.position = position
            self._streams.clear()

    def finish(self) -> list[Output]:
        """What is left at the end: a gap, or characters that will never be whole."""
        if self._dropped:
            return [Output("stdout", self.position, b"", "", self._dropped)]
        rests = {name: decoder.decode(b"", final=True) for name, decoder in self._streams.items()}
        return [Output(name, self.position, b"", text) for name, text in rests.items() if text]


class Tail:
    """The end of a command's output, so that waiting for an endless one takes bounded memory."""

    def __init__(self, limit: int = KEPT_BYTES) -> None:
        self.truncated = False
        self._room = limit
        self._pieces: deque[tuple[str, bytes]] = deque()

    def add(self, output: Output) -> None:
        self._pieces.append((output.stream, output.data))
        self._room -= len(output.data)
        self.truncated |= output.dropped > 0 or self._room < 0
        while self._room < 0:
            stream, data = self._pieces.popleft()
            if kept := data[-self._room :]:
                self._pieces.appendleft((stream, kept))
            self._room += len(data) - len(kept)

    def of(self, stream: str) -> bytes:
        return b"".join(data for name, data in self._pieces if name == stream)
