# Generated from _async/sandboxes.py by scripts/generate.py. Do not edit.
"""A project's sandboxes, and the snapshots that they leave."""

from collections.abc import Iterator, Mapping
from typing import Unpack

from .. import _operations as op
from .. import params, types
from .._request import with_checkpoint
from .sandbox import Sandbox
from .transport import MAX_PAGE, Resource


class Sandboxes(Resource):
    def create(self, **fields: Unpack[params.CreateSandbox]) -> Sandbox:
        """Returns at once, perhaps while the sandbox is still starting. Calls on it wait."""
        info = self._transport.call(op.CREATE_SANDBOX(body=with_checkpoint(fields)))
        return Sandbox(self._transport, info)

    def handle(self, sandbox: str) -> Sandbox:
        """A sandbox by id or name, with no call, so that it works with a token as the key."""
        return Sandbox(self._transport, sandbox)

    def get(self, sandbox: str) -> Sandbox:
        """A sandbox by id or name, with its `info`."""
        return Sandbox(self._transport, self._transport.call(op.GET_SANDBOX(sandbox)))

    def list(
        self,
        *,
        status: params.SandboxStatus | None = None,
        labels: Mapping[str, str] | None = None,
        page_size: int = MAX_PAGE,
    ) -> Iterator[Sandbox]:
        """Every sandbox that has this status and all of these labels, oldest first."""
        query = {"status": status, "label": [f"{k}={v}" for k, v in (labels or {}).items()]}
        for page in self._transport.pages(op.LIST_SANDBOXES(query=query), page_size):
            for info in page.sandboxes:
                yield Sandbox(self._transport, info)


class Snapshots(Resource):
    def get(self, snapshot: str) -> types.Snapshot:
        return self._transport.call(op.GET_SNAPSHOT(snapshot))

    def list(self) -> Iterator[types.Snapshot]:
        for page in self._transport.pages(op.LIST_SNAPSHOTS()):
            for snapshot in page.snapshots:
                yield snapshot

    def delete(self, snapshot: str) -> None:
        self._transport.delete(op.DELETE_SNAPSHOT(snapshot))
