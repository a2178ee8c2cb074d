# Generated from _async/terminal.py by scripts/generate.py. Do not edit.
"""A terminal's WebSocket, joined again from its position whenever it breaks."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from .. import _operations as op
from .. import types
from .._answer import api_error, decode
from .._request import to_bytes
from .._text import OutputDecoder
from ..errors import BrokenConnectionError, ConflictError, GlacError
from ..results import Output
from .runtime import Lock, sleep
from .transport import Transport

if TYPE_CHECKING:
    from .terminal_socket import TerminalSocket

FRAME_BYTES = 256 << 10


class Terminal:
    """A connection to a command's terminal. Closing it leaves the command running.

    Output arrives exactly once. Input arrives at most once: what is under way when the connection
    breaks is not sent again. One task or thread may read while another sends.
    """

    def __init__(self, transport: Transport, sandbox: str, command: str, offset: int) -> None:
        self.id = command
        """The id of its command."""
        self.exit: types.Exit | None = None
        """How the command ended, once reading has come to that."""
        self._transport = transport
        self._sandbox = sandbox
        self._decoder = OutputDecoder(offset)
        self._pending: deque[Output] = deque()
        self._resize: str | None = None
        self._socket: TerminalSocket | None = None
        self._joining = Lock()
        self._closed = False

    @property
    def offset(self) -> int:
        """The position of the next byte, for attaching again later."""
        return self._decoder.position

    def read(self, *, timeout: float | None = None) -> Output | None:
        """The next piece of output, or `None` once the command has ended or this is closed.

        After `timeout` seconds of silence it raises `TimeoutError`, and nothing is lost.
        """
        retry = self._transport.retry()
        while not (self._pending or self.exit or self._closed):
            socket = self._socket
            try:
                if socket is None:
                    self._join(None)
                else:
                    self._take(socket, socket.receive(timeout))
            except GlacError as error:
                self._drop(socket)
                if not self._closed:
                    sleep(retry.delay_after(error))
        if self.exit:
            self._drop(self._socket)
        return self._pending.popleft() if self._pending else None

    def __iter__(self) -> Iterator[Output]:
        while output := self.read():
            yield output

    def send(self, data: str | bytes) -> None:
        """Types into it. Enter is `"\\n"`, and Ctrl-C `"\\x03"`."""
        content = to_bytes(data)
        socket = self._open_socket()
        for start in range(0, len(content), FRAME_BYTES):
            socket.send(content[start : start + FRAME_BYTES])

    def resize(self, cols: int, rows: int) -> None:
        if not all(isinstance(size, int) and 0 < size < 65536 for size in (cols, rows)):
            raise ValueError(f"a terminal cannot have {cols!r} columns and {rows!r} rows")
        self._resize = json.dumps({"resize": {"cols": cols, "rows": rows}})
        socket = self._open_socket()
        # The size is sent again on each joining.
        with suppress(BrokenConnectionError):
            socket.send(self._resize)

    def connect(self) -> None:
        """Joins the terminal now, if the connection is down. Other calls do so as they need."""
        self._open_socket()

    def close(self) -> None:
        self._closed = True
        self._drop(self._socket)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take(self, socket: "TerminalSocket", message: bytes | str) -> None:
        if isinstance(message, bytes):
            # A sender may have joined again while a message was on its way here. The decoder
            # drops what then comes twice.
            output = self._decoder.feed("stdout", socket.position, message)
            socket.position += len(message)
            self._pending.extend([output] if output else [])
            return
        match decode(message):
            case {"dropped": int(dropped)}:
                socket.position += dropped
                self._decoder.skip_to(socket.position)
            case {"exit": dict(fields)}:
                self.exit = types.Exit(fields)
                self._pending.extend(self._decoder.finish())
            case {"error": dict(fields)}:
                raise api_error(fields)

    def _open_socket(self) -> "TerminalSocket":
        retry = self._transport.retry()
        while True:
            if self.exit:
                raise ConflictError("the terminal's command has ended", "command_ended")
            if self._closed:
                raise RuntimeError("the terminal is closed; attach to its command again")
            if (socket := self._socket) and socket.is_open:
                return socket
            try:
                return self._join(socket)
            except GlacError as error:
                sleep(retry.delay_after(error))

    def _join(self, stale: "TerminalSocket | None") -> "TerminalSocket":
        from .terminal_socket import TerminalSocket

        self._drop(stale)
        with self._joining:
            if socket := self._socket:
                return socket
            offset = self.offset
            request = op.ATTACH_TERMINAL(self._sandbox, self.id, query={"offset": offset})
            socket = self._socket = TerminalSocket.open(self._transport, request, offset)
            if self._closed:
                self._drop(socket)
            elif self._resize:
                # The reader will find that it has broken, perhaps after the command's last words.
                with suppress(BrokenConnectionError):
                    socket.send(self._resize)
            return socket

    def _drop(self, socket: "TerminalSocket | None") -> None:
        if socket is not None:
            if self._socket is socket:
                self._socket = None
            socket.close()
