# Generated from _async/storage.py by scripts/generate.py. Do not edit.
"""Disks that outlive sandboxes: drives and volumes."""

from collections.abc import Iterator
from typing import Unpack

from .. import _operations as op
from .. import params, types
from .transport import Resource


class Drives(Resource):
    def create(self, **fields: Unpack[params.CreateDrive]) -> types.Drive:
        """An empty drive, for `sandboxes.create(drives=…)`."""
        return self._transport.call(op.CREATE_DRIVE(body=fields))

    def get(self, drive: str) -> types.Drive:
        return self._transport.call(op.GET_DRIVE(drive))

    def list(self) -> Iterator[types.Drive]:
        for page in self._transport.pages(op.LIST_DRIVES()):
            for drive in page.drives:
                yield drive

    def update(self, drive: str, **changes: Unpack[params.UpdateDrive]) -> types.Drive:
        """Grows it to `size_bytes`, even while it is mounted."""
        return self._transport.call(op.UPDATE_DRIVE(drive, body=changes))

    def fork(self, drive: str, **fields: Unpack[params.ForkDrive]) -> types.Drive:
        """A new drive that holds what this one does now."""
        return self._transport.call(op.FORK_DRIVE(drive, body=fields))

    def delete(self, drive: str) -> None:
        """Erases it. That is refused while a sandbox has it."""
        self._transport.delete(op.DELETE_DRIVE(drive))


class Volumes(Resource):
    """A volume is made by the first sandbox that names it in `volumes`."""

    def get(self, volume: str) -> types.Volume:
        return self._transport.call(op.GET_VOLUME(volume))

    def list(self) -> Iterator[types.Volume]:
        for page in self._transport.pages(op.LIST_VOLUMES()):
            for volume in page.volumes:
                yield volume

    def delete(self, volume: str) -> None:
        """Erases it. That is refused while a sandbox has it."""
        self._transport.delete(op.DELETE_VOLUME(volume))
