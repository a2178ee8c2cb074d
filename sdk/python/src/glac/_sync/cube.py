# Generated from _async/cube.py by scripts/generate.py. Do not edit.
"""One cube."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import Self, Unpack

from .. import _operations as op
from .. import params, types
from .._cursors import LogCursor
from .._request import present, with_checkpoint
from ..errors import DeployFailedError, NotFoundError
from .sandbox import Sandbox
from .sandboxes import Sandboxes
from .transport import Transport


class Cube:
    """A handle on a service. Leaving an `with` block deletes the cube."""

    def __init__(self, transport: Transport, info: types.App) -> None:
        self.id, self.name = info.id, info.name
        self.info = info
        """What the server last said of it."""
        self._transport = transport

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(NotFoundError):
            self.delete()

    @property
    def url(self) -> str | None:
        """Its address, if it is public."""
        return self.info.url

    def refresh(self) -> types.App:
        self.info = self._transport.call(op.GET_APP(self.id))
        return self.info

    def deploy(
        self, *, wait: bool = True, **changes: Unpack[params.CreateVersion]
    ) -> types.AppVersion:
        """Makes a version with these settings changed, and by default waits as `wait` does."""
        request = op.CREATE_VERSION(self.id, body=with_checkpoint(changes))
        version = self._transport.call(request)
        if wait:
            return self.wait(version.number)
        self.refresh()
        return version

    def wait(self, version: int | None = None) -> types.AppVersion:
        """Waits until a version, by default `info.latest`, is deployed.

        Raises `DeployFailedError`, with the cause, if it cannot be. The old one then still serves.
        """
        number = self.info.latest if version is None else version
        found = self._transport.call(op.GET_VERSION(self.id, number, query={"wait": True}))
        self.refresh()
        if found.status == "failed":
            message = f"version {number} of cube {self.name} failed: {found.failure}"
            raise DeployFailedError(message, "deploy_failed")
        return found

    def version(self, number: int) -> types.AppVersion:
        return self._transport.call(op.GET_VERSION(self.id, number))

    def versions(self) -> Iterator[types.AppVersion]:
        """Those that are kept, oldest first."""
        for page in self._transport.pages(op.LIST_VERSIONS(self.id)):
            for version in page.versions:
                yield version

    def rollback(self, version: int | None = None) -> types.App:
        """Returns to a version, by default the last good one before this, and waits for that."""
        self.info = self._transport.call(op.ROLL_BACK(self.id, body=present(version=version)))
        return self.info

    def instances(self) -> Iterator[Sandbox]:
        """Its sandboxes, of all versions. Their labels include `app_version` and any `app_key`."""
        return Sandboxes(self._transport).list(labels={"product": "cube", "app": self.name})

    def logs(self, *, tail: int | None = None, cursor: str | None = None) -> Iterator[types.AppLog]:
        """The lines that are kept: all, the last `tail`, or those after the id `cursor`."""
        request = op.APP_LOGS(self.id, query={"tail": tail, "cursor": cursor})
        for page in self._transport.pages(request):
            for line in page.logs:
                yield line

    def follow_logs(
        self, *, tail: int | None = None, cursor: str | None = None
    ) -> Generator[types.AppLog, None]:
        """The same and those to come, each once, until the cube is deleted."""
        with suppress(NotFoundError):
            if tail == 0 and cursor is None:
                # Lines must not be missed if the connection breaks before the first.
                tail = None
                for line in self.logs(tail=1):
                    cursor = line.id
            with closing(self._transport.follow(LogCursor(self.id, tail, cursor))) as lines:
                for line in lines:
                    yield line
            # The stream also ends if the key is revoked, which this raises.
            self.refresh()

    def metrics(self) -> types.AppMetrics:
        """Counts of its requests and instances, and latencies, since the server started."""
        return self._transport.call(op.APP_METRICS(self.id))

    def delete(self) -> None:
        """Deletes it with its versions and instances. Its drive stays."""
        self._transport.delete(op.DELETE_APP(self.id))
