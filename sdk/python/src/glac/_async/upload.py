"""Request bodies of any length, streamed."""

import inspect
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from typing import IO, TypeAlias, cast

from .._answer import decode
from .._local import StrPath
from .._request import M, Request
from ..errors import GlacError
from .runtime import Chunks, iterate, notify, run_blocking, sleep
from .transport import AsyncTransport

CHUNK_BYTES = 256 << 10

MAX_BREAKS = 3
"""Each attempt may send gigabytes, so time alone is no bound on how many to make."""

Source: TypeAlias = StrPath | bytes | IO[bytes] | Chunks
"""A local file's path, the content itself, a file open for reading bytes, or pieces of bytes."""

OnProgress: TypeAlias = Callable[[int], object]
"""Told how many bytes have gone. An upload's count starts again with each attempt."""


async def upload(
    transport: AsyncTransport, request: Request[M], source: Source, on_progress: OnProgress | None
) -> M:
    """Sends a call that has the same effect however often it is carried out."""
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            source = stack.enter_context(await run_blocking(_open, source))
        body = _Body(source, on_progress)
        retry = transport.retry()
        while True:
            try:
                response = await transport.open(request, body)
                return request.answer(decode(await transport.read(response)))
            except GlacError as error:
                delay = retry.delay_after(error)
                if retry.breaks == MAX_BREAKS or not body.rewind():
                    raise
                await sleep(delay)


def _open(path: StrPath) -> IO[bytes]:
    return open(path, "rb")


def _is_file(source: object) -> bool:
    # Iterating over a file gives lines, which may be of any length.
    read = getattr(source, "read", None)
    return read is not None and not inspect.iscoroutinefunction(read)


class _Body:
    def __init__(self, source: bytes | IO[bytes] | Chunks, on_progress: OnProgress | None) -> None:
        self._source = source
        self._on_progress = on_progress
        self._file = cast(IO[bytes], source) if _is_file(source) else None
        seekable = getattr(self._file, "seekable", None)
        self._start = self._file.tell() if self._file and seekable and seekable() else None
        self._spent = False

    def rewind(self) -> bool:
        """Makes ready for another attempt, unless some has gone that cannot be read again."""
        if self._file and self._start is not None:
            self._file.seek(self._start)
            return True
        return not self._spent

    async def __aiter__(self) -> AsyncIterator[bytes]:
        sent = 0
        async for chunk in self._chunks():
            if not isinstance(chunk, bytes | bytearray):
                raise TypeError(
                    f"an upload is made of bytes, not {type(chunk).__name__}; "
                    "open files in binary mode"
                )
            yield chunk
            sent += len(chunk)
            await notify(self._on_progress, sent)

    async def _chunks(self) -> AsyncIterator[bytes]:
        if isinstance(self._source, bytes | bytearray | memoryview):
            for start in range(0, len(self._source), CHUNK_BYTES):
                yield bytes(self._source[start : start + CHUNK_BYTES])
            return
        self._spent = True
        if self._file:
            while chunk := await run_blocking(self._file.read, CHUNK_BYTES):
                yield chunk
        else:
            async for chunk in iterate(self._source):
                yield chunk
