"""A project's sandboxes, and the snapshots that they leave."""

from collections.abc import AsyncIterator, Mapping
from typing import Unpack

from .. import _operations as op
from .. import params, types
from .._request import with_checkpoint
from .sandbox import AsyncSandbox
from .transport import MAX_PAGE, AsyncResource


class AsyncSandboxes(AsyncResource):
    async def create(self, **fields: Unpack[params.CreateSandbox]) -> AsyncSandbox:
        """Returns at once, perhaps while the sandbox is still starting. Calls on it wait."""
        info = await self._transport.call(op.CREATE_SANDBOX(body=with_checkpoint(fields)))
        return AsyncSandbox(self._transport, info)

    def handle(self, sandbox: str) -> AsyncSandbox:
        """A sandbox by id or name, with no call, so that it works with a token as the key."""
        return AsyncSandbox(self._transport, sandbox)

    async def get(self, sandbox: str) -> AsyncSandbox:
        """A sandbox by id or name, with its `info`."""
        return AsyncSandbox(self._transport, await self._transport.call(op.GET_SANDBOX(sandbox)))

    async def list(
        self,
        *,
        status: params.SandboxStatus | None = None,
        labels: Mapping[str, str] | None = None,
        page_size: int = MAX_PAGE,
    ) -> AsyncIterator[AsyncSandbox]:
        """Every sandbox that has this status and all of these labels, oldest first."""
        query = {"status": status, "label": [f"{k}={v}" for k, v in (labels or {}).items()]}
        async for page in self._transport.pages(op.LIST_SANDBOXES(query=query), page_size):
            for info in page.sandboxes:
                yield AsyncSandbox(self._transport, info)


class AsyncSnapshots(AsyncResource):
    async def get(self, snapshot: str) -> types.Snapshot:
        return await self._transport.call(op.GET_SNAPSHOT(snapshot))

    async def list(self) -> AsyncIterator[types.Snapshot]:
        async for page in self._transport.pages(op.LIST_SNAPSHOTS()):
            for snapshot in page.snapshots:
                yield snapshot

    async def delete(self, snapshot: str) -> None:
        await self._transport.delete(op.DELETE_SNAPSHOT(snapshot))
