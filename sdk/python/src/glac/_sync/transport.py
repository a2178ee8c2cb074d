# Generated from _async/transport.py by scripts/generate.py. Do not edit.
"""Sending a call, as often as is safe, and reading its answer."""

import socket
import ssl
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeVar

import httpx

from .._answer import decode, refusal, translated
from .._cursors import Cursor
from .._request import M, Request
from .._retry import Retry
from .._settings import Settings
from .._text import Lines
from .._version import __version__
from ..errors import ApiError, BadAnswerError, GlacError, SettingsError
from .runtime import close_with, sleep

T = TypeVar("T")

MAX_PAGE = 1000
CONNECT_TIMEOUT = 10
KEEPALIVE_SECONDS = 15

MAX_LINE_BYTES = 64 << 20
"""Room for all the output that the server keeps of one call, on one line."""


class Transport:
    """A pool of connections to one server."""

    def __init__(self, settings: Settings, patience: float) -> None:
        self.url = settings.url
        self.proxy = settings.proxy
        self.authorization = {"Authorization": f"Bearer {settings.key}"}
        self.user_agent = f"glac-python/{__version__}"
        # Loading certificates would cost more than several local calls.
        self.tls = httpx.create_ssl_context() if self.url.startswith("https:") else None
        self._patience = patience
        self._server_seen = False
        try:
            transport = httpx.HTTPTransport(
                verify=self.tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                proxy=self.proxy,
                # Each command that is waited for holds one, and must not keep a `kill` waiting.
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
                socket_options=_keepalive(),
            )
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise SettingsError(f"cannot use the environment's proxy: {error}") from error
        close_with(self, transport)
        self._http = httpx.Client(
            transport=transport,
            # A range counts the file's own bytes, so nothing on the way may compress them.
            headers={
                **self.authorization,
                "User-Agent": self.user_agent,
                "Accept-Encoding": "identity",
            },
            # Calls have no deadline, since a command may run for days. Keepalive finds a dead peer.
            timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT),
        )

    def close(self) -> None:
        self._http.close()

    def retry(self, *, repeatable: bool = True) -> Retry:
        return Retry(repeatable=repeatable, patience=self._patience, server_seen=self._server_seen)

    def open(self, request: Request[Any], content: Iterable[bytes] | None = None) -> httpx.Response:
        """One attempt, up to the headers of a successful answer. The caller closes that."""
        outgoing = self._http.build_request(
            request.method,
            self.url + request.target,
            headers=request.headers,
            content=content or request.content,
        )
        with translated(self.url):
            response = self._http.send(outgoing, stream=True)
        self._server_seen = True
        if not response.is_success:
            raise refusal(response.status_code, response.headers, self.read(response))
        return response

    def read(self, response: httpx.Response) -> bytes:
        with closing(response):
            with translated(self.url):
                return response.read()

    def fetch(self, request: Request[Any], *, done_if: str | None = None) -> bytes:
        """Sends a call until it has a whole answer.

        `done_if` is the code that the call is refused with once it has been carried out. After an
        attempt that may have been, that counts as success.
        """
        retry = self.retry(repeatable=request.repeatable)
        while True:
            try:
                return self.read(self.open(request))
            except GlacError as error:
                if retry.perhaps_done and isinstance(error, ApiError) and error.code == done_if:
                    return b""
                sleep(retry.delay_after(error))

    def call(self, request: Request[M]) -> M:
        return request.answer(decode(self.fetch(request)))

    def delete(self, request: Request[Any]) -> None:
        self.fetch(request, done_if="not_found")

    def pages(self, request: Request[M], size: int = MAX_PAGE) -> Iterator[M]:
        cursor = request.query.get("cursor")
        while True:
            query = {**request.query, "limit": size, "cursor": cursor}
            page = self.call(replace(request, query=query))
            yield page
            if (cursor := page.raw.get("next_cursor")) is None:
                return

    def follow(self, cursor: Cursor[T]) -> Generator[T, None]:
        """Reads a stream to its end, over as many connections as it takes."""
        retry = self.retry()
        while not cursor.finished:
            try:
                with closing(self.open(cursor.request())) as response:
                    lines = Lines()
                    with translated(self.url):
                        for chunk in response.iter_bytes():
                            for line in lines.feed(chunk):
                                for item in cursor.take(decode(line)):
                                    if cursor.resumes:
                                        retry.progressed()
                                    yield item
                            if len(lines.rest) > MAX_LINE_BYTES:
                                raise BadAnswerError("a line of the answer is longer than 64 MiB")
                if not cursor.finished:
                    cursor.ended(whole=not lines.rest)
            except GlacError as error:
                if not cursor.finished:
                    sleep(retry.delay_after(error))


class Resource:
    """A group of calls."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport


def _keepalive() -> list[tuple[int, int, int]]:
    # macOS has its own name for the first.
    names = "TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"
    options = [getattr(socket, name) for name in names if hasattr(socket, name)]
    timers = [(socket.IPPROTO_TCP, option, KEEPALIVE_SECONDS) for option in options]
    return [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *timers]
