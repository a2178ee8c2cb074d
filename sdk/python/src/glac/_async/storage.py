"""Disks that outlive sandboxes: drives and volumes."""

from collections.abc import AsyncIterator
from typing import Unpack

from .. import _operations as op
from .. import params, types
from .transport import AsyncResource


class AsyncDrives(AsyncResource):
    async def create(self, **fields: Unpack[params.CreateDrive]) -> types.Drive:
        """An empty drive, for `sandboxes.create(drives=…)`."""
        return await self._transport.call(op.CREATE_DRIVE(body=fields))

    async def get(self, drive: str) -> types.Drive:
        return await self._transport.call(op.GET_DRIVE(drive))

    async def list(self) -> AsyncIterator[types.Drive]:
        async for page in self._transport.pages(op.LIST_DRIVES()):
            for drive in page.drives:
                yield drive

    async def update(self, drive: str, **changes: Unpack[params.UpdateDrive]) -> types.Drive:
        """Grows it to `size_bytes`, even while it is mounted."""
        return await self._transport.call(op.UPDATE_DRIVE(drive, body=changes))

    async def fork(self, drive: str, **fields: Unpack[params.ForkDrive]) -> types.Drive:
        """A new drive that holds what this one does now."""
        return await self._transport.call(op.FORK_DRIVE(drive, body=fields))

    async def delete(self, drive: str) -> None:
        """Erases it. That is refused while a sandbox has it."""
        await self._transport.delete(op.DELETE_DRIVE(drive))


class AsyncVolumes(AsyncResource):
    """A volume is made by the first sandbox that names it in `volumes`."""

    async def get(self, volume: str) -> types.Volume:
        return await self._transport.call(op.GET_VOLUME(volume))

    async def list(self) -> AsyncIterator[types.Volume]:
        async for page in self._transport.pages(op.LIST_VOLUMES()):
            for volume in page.volumes:
                yield volume

    async def delete(self, volume: str) -> None:
        """Erases it. That is refused while a sandbox has it."""
        await self._transport.delete(op.DELETE_VOLUME(volume))
