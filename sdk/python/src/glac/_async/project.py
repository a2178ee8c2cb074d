"""What else a project holds: secrets, SSH keys and events."""

from collections.abc import AsyncGenerator, AsyncIterator

from .. import _operations as op
from .. import types
from .._cursors import EventCursor
from .._request import present
from .transport import MAX_PAGE, AsyncResource


class AsyncSecrets(AsyncResource):
    """Values for `secret_env` and `image_pull_secret`. They cannot be read back."""

    async def set(self, name: str, value: str) -> types.Secret:
        return await self._transport.call(op.PUT_SECRET(name, body={"value": value}))

    async def list(self) -> AsyncIterator[types.Secret]:
        async for page in self._transport.pages(op.LIST_SECRETS()):
            for secret in page.secrets:
                yield secret

    async def delete(self, name: str) -> None:
        await self._transport.delete(op.DELETE_SECRET(name))


class AsyncSshKeys(AsyncResource):
    async def create(self, public_key: str, *, name: str | None = None) -> types.SshKey:
        body = present(public_key=public_key, name=name)
        return await self._transport.call(op.CREATE_SSH_KEY(body=body))

    async def get(self, key: str) -> types.SshKey:
        return await self._transport.call(op.GET_SSH_KEY(key))

    async def list(self) -> AsyncIterator[types.SshKey]:
        async for page in self._transport.pages(op.LIST_SSH_KEYS()):
            for key in page.ssh_keys:
                yield key

    async def delete(self, key: str) -> None:
        await self._transport.delete(op.DELETE_SSH_KEY(key))


class AsyncEvents(AsyncResource):
    async def list(
        self, *, after: str | None = None, sandbox: str | None = None, page_size: int = MAX_PAGE
    ) -> AsyncIterator[types.Event]:
        """Those so far, of one sandbox or of all, after the event with the id `after`."""
        request = op.LIST_EVENTS(query={"after": after, "sandbox": sandbox})
        async for page in self._transport.pages(request, page_size):
            for event in page.events:
                yield event

    def follow(
        self, *, after: str | None = None, sandbox: str | None = None
    ) -> AsyncGenerator[types.Event, None]:
        """The same, and those to come: each once, over as many connections as it takes."""
        return self._transport.follow(EventCursor(after, sandbox))
