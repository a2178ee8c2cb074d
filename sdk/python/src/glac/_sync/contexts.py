# Generated from _async/contexts.py by scripts/generate.py. Do not edit.
"""The kernels behind `run_code`."""

from collections.abc import Iterator

from .. import _operations as op
from .. import types
from .transport import Transport


class Contexts:
    """Each context has its own variables, and is made when `run_code` first names it."""

    def __init__(self, transport: Transport, sandbox: str) -> None:
        self._transport = transport
        self._sandbox = sandbox

    def list(self) -> Iterator[types.CodeContext]:
        for page in self._transport.pages(op.LIST_CONTEXTS(self._sandbox)):
            for context in page.contexts:
                yield context

    def interrupt(self, name: str = "default") -> types.CodeContext:
        """Raises `KeyboardInterrupt` in the code that is running. Variables are kept."""
        return self._transport.call(op.INTERRUPT_CONTEXT(self._sandbox, name))

    def delete(self, name: str) -> None:
        """Ends its kernel. The next use of the name starts a fresh one."""
        self._transport.delete(op.DELETE_CONTEXT(self._sandbox, name))
