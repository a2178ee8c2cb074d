"""A terminal's WebSocket, joined again from its position whenever it breaks."""

import json
from collections import deque
from collections.abc import AsyncIterator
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
from .transport import AsyncTransport

if TYPE_CHECKING:
    from .terminal_socket import AsyncTerminalSocket

FRAME_BYTES = 256 << 10


class AsyncTerminal:
    """A connection to a command's terminal. Closing it leaves the command running.

    Output arrives exactly once. Input arrives at most once: what is under way when the connection
    breaks is not sent again. One task or thread may read while another sends.
    """

    def __init__(self, transport: AsyncTransport, sandbox: str, command: str, offset: int) -> None:
        self.id = command
        """The id of its command."""
        self.exit: types.Exit | None = None
        """How the command ended, once reading has come to that."""
        self._transport = transport
        self._sandbox = sandbox
        self._decoder = OutputDecoder(offset)
        self._pending: deque[Output] = deque()
        self._resize: str | None = None
        self._socket: AsyncTerminalSocket | None = None
        self._joining = Lock()
        self._closed = False

    @property
    def offset(self) -> int:
        """The position of the next byte, for attaching again later."""
        return self._decoder.position

    async def read(self, *, timeout: float | None = None) -> Output | None:
        """The next piece of output, or `None` once the command has ended or this is closed.

        After `timeout` seconds of silence it raises `TimeoutError`, and nothing is lost.
        """
        retry = self._transport.retry()
        while not (self._pending or self.exit or self._closed):
            socket = self._socket
            try:
                if socket is None:
                    await self._join(None)
                else:
                    self._take(socket, await socket.receive(timeout))
            except GlacError as error:
                await self._drop(socket)
                if not self._closed:
                    await sleep(retry.delay_after(error))
        if self.exit:
            await self._drop(self._socket)
        return self._pending.popleft() if self._pending else None

    async def __aiter__(self) -> AsyncIterator[Output]:
        while output := await self.read():
            yield output

    async def send(self, data: str | bytes) -> None:
        """Types into it. Enter is `"\\n"`, and Ctrl-C `"\\x03"`."""
        content = to_bytes(data)
        socket = await self._open_socket()
        for start in range(0, len(content), FRAME_BYTES):
            await socket.send(content[start : start + FRAME_BYTES])

    async def resize(self, cols: int, rows: int) -> None:
        if not all(isinstance(size, int) and 0 < size < 65536 for size in (cols, rows)):
            raise ValueError(f"a terminal cannot have {cols!r} columns and {rows!r} rows")
        self._resize = json.dumps({"resize": {"cols": cols, "rows": rows}})
        socket = await self._open_socket()
        # The size is sent again on each joining.
        with suppress(BrokenConnectionError):
            await socket.send(self._resize)

    async def connect(self) -> None:
        """Joins the terminal now, if the connection is down. Other calls do so as they need."""
        await self._open_socket()

    async def close(self) -> None:
        self._closed = True
        await self._drop(self._socket)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _take(self, socket: "AsyncTerminalSocket", message: bytes | str) -> None:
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

    async def _open_socket(self) -> "AsyncTerminalSocket":
        retry = self._transport.retry()
        while True:
            if self.exit:
                raise ConflictError("the terminal's command has ended", "command_ended")
            if self._closed:
                raise RuntimeError("the terminal is closed; attach to its command again")
            if (socket := self._socket) and socket.is_open:
                return socket
            try:
                return await self._join(socket)
            except GlacError as error:
                await sleep(retry.delay_after(error))

    async def _join(self, stale: "AsyncTerminalSocket | None") -> "AsyncTerminalSocket":
        from .terminal_socket import AsyncTerminalSocket

        await self._drop(stale)
        async with self._joining:
            if socket := self._socket:
                return socket
            offset = self.offset
            request = op.ATTACH_TERMINAL(self._sandbox, self.id, query={"offset": offset})
            socket = self._socket = await AsyncTerminalSocket.open(self._transport, request, offset)
            if self._closed:
                await self._drop(socket)
            elif self._resize:
                # The reader will find that it has broken, perhaps after the command's last words.
                with suppress(BrokenConnectionError):
                    await socket.send(self._resize)
            return socket

    async def _drop(self, socket: "AsyncTerminalSocket | None") -> None:
        if socket is not None:
            if self._socket is socket:
                self._socket = None
            await socket.close()
