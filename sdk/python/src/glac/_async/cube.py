"""One cube."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Self, Unpack

from .. import _operations as op
from .. import params, types
from .._cursors import LogCursor
from .._request import present, with_checkpoint
from ..errors import DeployFailedError, NotFoundError
from .sandbox import AsyncSandbox
from .sandboxes import AsyncSandboxes
from .transport import AsyncTransport


class AsyncCube:
    """A handle on a service. Leaving an `async with` block deletes the cube."""

    def __init__(self, transport: AsyncTransport, info: types.App) -> None:
        self.id, self.name = info.id, info.name
        self.info = info
        """What the server last said of it."""
        self._transport = transport

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(NotFoundError):
            await self.delete()

    @property
    def url(self) -> str | None:
        """Its address, if it is public."""
        return self.info.url

    async def refresh(self) -> types.App:
        self.info = await self._transport.call(op.GET_APP(self.id))
        return self.info

    async def deploy(
        self, *, wait: bool = True, **changes: Unpack[params.CreateVersion]
    ) -> types.AppVersion:
        """Makes a version with these settings changed, and by default waits as `wait` does."""
        request = op.CREATE_VERSION(self.id, body=with_checkpoint(changes))
        version = await self._transport.call(request)
        if wait:
            return await self.wait(version.number)
        await self.refresh()
        return version

    async def wait(self, version: int | None = None) -> types.AppVersion:
        """Waits until a version, by default `info.latest`, is deployed.

        Raises `DeployFailedError`, with the cause, if it cannot be. The old one then still serves.
        """
        number = self.info.latest if version is None else version
        found = await self._transport.call(op.GET_VERSION(self.id, number, query={"wait": True}))
        await self.refresh()
        if found.status == "failed":
            message = f"version {number} of cube {self.name} failed: {found.failure}"
            raise DeployFailedError(message, "deploy_failed")
        return found

    async def version(self, number: int) -> types.AppVersion:
        return await self._transport.call(op.GET_VERSION(self.id, number))

    async def versions(self) -> AsyncIterator[types.AppVersion]:
        """Those that are kept, oldest first."""
        async for page in self._transport.pages(op.LIST_VERSIONS(self.id)):
            for version in page.versions:
                yield version

    async def rollback(self, version: int | None = None) -> types.App:
        """Returns to a version, by default the last good one before this, and waits for that."""
        self.info = await self._transport.call(op.ROLL_BACK(self.id, body=present(version=version)))
        return self.info

    def instances(self) -> AsyncIterator[AsyncSandbox]:
        """Its sandboxes, of all versions. Their labels include `app_version` and any `app_key`."""
        return AsyncSandboxes(self._transport).list(labels={"product": "cube", "app": self.name})

    async def logs(
        self, *, tail: int | None = None, cursor: str | None = None
    ) -> AsyncIterator[types.AppLog]:
        """The lines that are kept: all, the last `tail`, or those after the id `cursor`."""
        request = op.APP_LOGS(self.id, query={"tail": tail, "cursor": cursor})
        async for page in self._transport.pages(request):
            for line in page.logs:
                yield line

    async def follow_logs(
        self, *, tail: int | None = None, cursor: str | None = None
    ) -> AsyncGenerator[types.AppLog, None]:
        """The same and those to come, each once, until the cube is deleted."""
        with suppress(NotFoundError):
            if tail == 0 and cursor is None:
                # Lines must not be missed if the connection breaks before the first.
                tail = None
                async for line in self.logs(tail=1):
                    cursor = line.id
            async with aclosing(self._transport.follow(LogCursor(self.id, tail, cursor))) as lines:
                async for line in lines:
                    yield line
            # The stream also ends if the key is revoked, which this raises.
            await self.refresh()

    async def metrics(self) -> types.AppMetrics:
        """Counts of its requests and instances, and latencies, since the server started."""
        return await self._transport.call(op.APP_METRICS(self.id))

    async def delete(self) -> None:
        """Deletes it with its versions and instances. Its drive stays."""
        await self._transport.delete(op.DELETE_APP(self.id))
