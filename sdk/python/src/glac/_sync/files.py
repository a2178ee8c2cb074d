# Generated from _async/files.py by scripts/generate.py. Do not edit.
"""A sandbox's files."""

import builtins
import posixpath
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime
from os import PathLike
from typing import IO, Any

from .. import _operations as op
from .. import types
from .._answer import api_error, decode, translated
from .._local import StrPath, replacing
from .._request import Request, present, to_bytes
from .._text import Lines
from ..errors import BadAnswerError, FileChangedError, GlacError, NotFoundError
from .runtime import notify, run_blocking, sleep
from .transport import Transport
from .upload import CHUNK_BYTES, OnProgress, Source, upload

MAX_SYMLINKS = 40

PAST_END = "range_not_satisfiable"
"""A range that begins at or after a file's end holds nothing, as `read(2)` would have it."""


class Files:
    """Calls have the rights of root, or of `user`. A relative path starts where a command would.

    A `mode` is a number such as `0o644`, or a string such as `"0644"`.
    """

    def __init__(self, transport: Transport, sandbox: str) -> None:
        self._transport = transport
        self._sandbox = sandbox

    def read(self, path: StrPath, *, user: str | None = None) -> str:
        """A file's text. Raises `UnicodeDecodeError` if it is not UTF-8."""
        return (self.read_bytes(path, user=user)).decode()

    def read_bytes(
        self, path: StrPath, *, offset: int = 0, length: int | None = None, user: str | None = None
    ) -> bytes:
        """A file's content, or at most `length` bytes of it from `offset`."""
        try:
            return self._transport.fetch(self._read(path, user, offset, length))
        except GlacError as error:
            if error.code == PAST_END:
                return b""
            raise

    def read_stream(
        self, path: StrPath, *, offset: int = 0, length: int | None = None, user: str | None = None
    ) -> Generator[bytes, None]:
        """The same in pieces. It resumes after a broken connection, unless the file has changed."""
        before = self._version(path, user)
        retry = self._transport.retry()
        received = 0
        while True:
            rest = None if length is None else length - received
            request = self._read(path, user, offset + received, rest)
            try:
                with closing(self._transport.open(request)) as response:
                    if received and self._version(path, user) != before:
                        raise _changed(path)
                    if "Range" in request.headers and response.status_code != 206:
                        raise BadAnswerError(
                            f"the server did not send the part of {path} asked for"
                        )
                    with translated(self._transport.url):
                        for chunk in response.iter_bytes():
                            received += len(chunk)
                            retry.progressed()
                            yield chunk
                return
            except GlacError as error:
                if received and error.code in ("not_found", PAST_END):
                    raise _changed(path) from error
                if error.code == PAST_END or received == length:
                    return
                sleep(retry.delay_after(error))

    def download(
        self,
        path: StrPath,
        to: StrPath | IO[bytes],
        *,
        user: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> int:
        """Copies a file out, and gives its size. A local path gets all of it, or is left alone."""
        size, pending = 0, bytearray()
        with replacing(to) if isinstance(to, str | PathLike) else nullcontext(to) as file:
            with closing(self.read_stream(path, user=user)) as chunks:
                for chunk in chunks:
                    size += len(chunk)
                    pending += chunk
                    # Each write may be a trip to another thread, so they are made few.
                    if len(pending) >= 4 * CHUNK_BYTES:
                        run_blocking(_flush, pending, file)
                    notify(on_progress, size)
            run_blocking(_flush, pending, file)
        return size

    def write(
        self,
        path: StrPath,
        data: str | bytes,
        *,
        mode: int | str | None = None,
        offset: int | None = None,
        user: str | None = None,
    ) -> types.Entry:
        """Replaces a file in one step, making the folders above it; with `offset`, in place."""
        return self.upload(to_bytes(data), path, mode=mode, offset=offset, user=user)

    def upload(
        self,
        source: Source,
        path: StrPath,
        *,
        mode: int | str | None = None,
        offset: int | None = None,
        user: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> types.Entry:
        """Writes a file of any length from a local path, an open file or pieces of bytes.

        After a broken connection it starts again, if the source can be read twice.
        """
        query = {"path": path, "user": user, "mode": _octal(mode), "offset": offset}
        request = op.WRITE_FILE(self._sandbox, query=query, body=b"")
        return upload(self._transport, request, source, on_progress)

    def list(self, path: StrPath, *, user: str | None = None) -> builtins.list[types.Entry]:
        request = op.LIST_FILES(self._sandbox, query={"path": path, "user": user})
        return (self._transport.call(request)).entries

    def stat(self, path: StrPath, *, user: str | None = None) -> types.Entry:
        """Describes the path itself, not what a symlink there points to."""
        request = op.STAT_FILE(self._sandbox, query={"path": path, "user": user})
        return self._transport.call(request)

    @contextmanager
    def watch(
        self, path: StrPath, *, recursive: bool = False, user: str | None = None
    ) -> Iterator[Iterator[types.FileEvent]]:
        """Gives the changes in a folder from the start of the block on, until the folder has gone.

        A broken connection is raised, since some could be missed before the next.
        """
        query = {"path": path, "recursive": recursive, "user": user}
        response = self._transport.open(op.WATCH_FILES(self._sandbox, query=query))

        def events() -> Generator[types.FileEvent, None]:
            lines = Lines()
            with translated(self._transport.url):
                for chunk in response.iter_bytes():
                    for line in map(decode, lines.feed(chunk)):
                        if "error" in line:
                            raise api_error(line["error"])
                        if "event" in line:
                            yield types.FileEvent(line["event"])

        with closing(response), closing(events()) as all_events:
            yield all_events

    def mkdir(
        self, path: StrPath, *, mode: int | str | None = None, user: str | None = None
    ) -> types.Entry:
        """Makes a folder and those above it, unless it is there."""
        query = {"path": path, "user": user, "mode": _octal(mode)}
        return self._transport.call(op.MAKE_DIR(self._sandbox, query=query, repeatable=True))

    def symlink(self, path: StrPath, target: StrPath, *, user: str | None = None) -> types.Entry:
        """Makes `path` a link to `target`."""
        query, body = {"path": path, "user": user}, {"target": target}
        request = op.MAKE_SYMLINK(self._sandbox, query=query, body=body, repeatable=True)
        return self._transport.call(request)

    def move(self, path: StrPath, to: StrPath, *, user: str | None = None) -> types.Entry:
        request = op.MOVE_FILE(self._sandbox, query={"user": user}, body={"from": path, "to": to})
        return self._transport.call(request)

    def remove(self, path: StrPath, *, recursive: bool = False, user: str | None = None) -> None:
        query = {"path": path, "user": user, "recursive": recursive}
        self._transport.delete(op.DELETE_FILE(self._sandbox, query=query))

    def set_attributes(
        self,
        path: StrPath,
        *,
        mode: int | str | None = None,
        size_bytes: int | None = None,
        modified_at: datetime | str | None = None,
        user: str | None = None,
    ) -> types.Entry:
        body = present(mode=_octal(mode), size_bytes=size_bytes, modified_at=modified_at)
        request = op.UPDATE_FILE(self._sandbox, query={"path": path, "user": user}, body=body)
        return self._transport.call(request)

    def _read(
        self, path: StrPath, user: str | None, offset: int, length: int | None
    ) -> Request[Any]:
        if offset < 0 or (length is not None and length < 1):
            raise ValueError("`offset` must be at least 0, and `length` at least 1")
        request = op.READ_FILE(self._sandbox, query={"path": path, "user": user})
        if not offset and length is None:
            return request
        last = "" if length is None else offset + length - 1
        return replace(request, headers={"Range": f"bytes={offset}-{last}"})

    def _version(self, path: StrPath, user: str | None) -> object:
        """What tells one content of a file from another, following symlinks as a read does."""
        entry = self.stat(path, user=user)
        for _ in range(MAX_SYMLINKS):
            if entry.target is None:
                break
            target = posixpath.join(posixpath.dirname(entry.path), entry.target)
            try:
                entry = self.stat(target, user=user)
            except NotFoundError:
                # Links in /proc can be read though they lead nowhere. Such a read never resumes.
                return object()
        return entry.path, entry.size_bytes, entry.raw["modified_at"]


def _octal(mode: int | str | None) -> str | None:
    return f"{mode:04o}" if isinstance(mode, int) else mode


def _flush(pending: bytearray, file: IO[bytes]) -> None:
    file.write(pending)
    pending.clear()


def _changed(path: StrPath) -> FileChangedError:
    return FileChangedError(f"the download of {path} broke, and the file has changed; start again")
