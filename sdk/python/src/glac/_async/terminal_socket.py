"""One connection to a terminal. Only this module imports `websockets`."""

from typing import Any, Self

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.protocol import State

from .._answer import broken, refusal, unreachable
from .._request import Request
from .runtime import receive
from .transport import AsyncTransport

CLOSE_TIMEOUT = 0.5
"""The server's reply may be stuck behind output that nobody is going to read."""


class AsyncTerminalSocket:
    def __init__(self, connection: ClientConnection, position: int) -> None:
        self.position = position
        """The position of the next byte that this connection will bring."""
        self._connection = connection

    @classmethod
    async def open(cls, transport: AsyncTransport, request: Request[Any], position: int) -> Self:
        try:
            connection = await connect(
                "ws" + transport.url.removeprefix("http") + request.target,
                additional_headers=transport.authorization,
                user_agent_header=transport.user_agent,
                ssl=transport.tls,
                proxy=transport.proxy,
                compression=None,
                max_size=None,
                # The sandbox may have to start first.
                open_timeout=None,
                close_timeout=CLOSE_TIMEOUT,
            ).__aenter__()
        except InvalidStatus as error:
            response = error.response
            raise refusal(response.status_code, response.headers, bytes(response.body)) from None
        except (WebSocketException, ConnectionResetError, BrokenPipeError, EOFError) as error:
            raise broken(error) from error
        except OSError as error:
            raise unreachable(transport.url, error) from error
        return cls(connection, position)

    @property
    def is_open(self) -> bool:
        return self._connection.state is State.OPEN

    async def receive(self, timeout: float | None) -> bytes | str:
        try:
            return await receive(self._connection, timeout)
        except ConnectionClosed as error:
            raise broken(error) from error

    async def send(self, message: bytes | str) -> None:
        try:
            await self._connection.send(message)
        except ConnectionClosed as error:
            raise broken(error) from error

    async def close(self) -> None:
        await self._connection.close()
