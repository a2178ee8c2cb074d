# Generated from _async/project.py by scripts/generate.py. Do not edit.
"""What else a project holds: secrets, SSH keys and events."""

from collections.abc import Generator, Iterator

from .. import _operations as op
from .. import types
from .._cursors import EventCursor
from .._request import present
from .transport import MAX_PAGE, Resource


class Secrets(Resource):
    """Values for `secret_env` and `image_pull_secret`. They cannot be read back."""

    def set(self, name: str, value: str) -> types.Secret:
        return self._transport.call(op.PUT_SECRET(name, body={"value": value}))

    def list(self) -> Iterator[types.Secret]:
        for page in self._transport.pages(op.LIST_SECRETS()):
            for secret in page.secrets:
                yield secret

    def delete(self, name: str) -> None:
        self._transport.delete(op.DELETE_SECRET(name))


class SshKeys(Resource):
    def create(self, public_key: str, *, name: str | None = None) -> types.SshKey:
        body = present(public_key=public_key, name=name)
        return self._transport.call(op.CREATE_SSH_KEY(body=body))

    def get(self, key: str) -> types.SshKey:
        return self._transport.call(op.GET_SSH_KEY(key))

    def list(self) -> Iterator[types.SshKey]:
        for page in self._transport.pages(op.LIST_SSH_KEYS()):
            for key in page.ssh_keys:
                yield key

    def delete(self, key: str) -> None:
        self._transport.delete(op.DELETE_SSH_KEY(key))


class Events(Resource):
    def list(
        self, *, after: str | None = None, sandbox: str | None = None, page_size: int = MAX_PAGE
    ) -> Iterator[types.Event]:
        """Those so far, of one sandbox or of all, after the event with the id `after`."""
        request = op.LIST_EVENTS(query={"after": after, "sandbox": sandbox})
        for page in self._transport.pages(request, page_size):
            for event in page.events:
                yield event

    def follow(
        self, *, after: str | None = None, sandbox: str | None = None
    ) -> Generator[types.Event, None]:
        """The same, and those to come: each once, over as many connections as it takes."""
        return self._transport.follow(EventCursor(after, sandbox))
