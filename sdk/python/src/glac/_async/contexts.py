"""The kernels behind `run_code`."""

from collections.abc import AsyncIterator

from .. import _operations as op
from .. import types
from .transport import AsyncTransport


class AsyncContexts:
    """Each context has its own variables, and is made when `run_code` first names it."""

    def __init__(self, transport: AsyncTransport, sandbox: str) -> None:
        self._transport = transport
        self._sandbox = sandbox

    async def list(self) -> AsyncIterator[types.CodeContext]:
        async for page in self._transport.pages(op.LIST_CONTEXTS(self._sandbox)):
            for context in page.contexts:
                yield context

    async def interrupt(self, name: str = "default") -> types.CodeContext:
        """Raises `KeyboardInterrupt` in the code that is running. Variables are kept."""
        return await self._transport.call(op.INTERRUPT_CONTEXT(self._sandbox, name))

    async def delete(self, name: str) -> None:
        """Ends its kernel. The next use of the name starts a fresh one."""
        await self._transport.delete(op.DELETE_CONTEXT(self._sandbox, name))
