"""Lets a test that is written for the synchronous client drive the asynchronous one."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator


class Loop:
    """An event loop in a thread of its own."""

    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, awaitable):
        async def wait():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result()

    def wrap(self, value):
        """Awaits what can be awaited, and wraps what has more of that to give."""
        if inspect.isawaitable(value):
            return self.wrap(self.run(value))
        if isinstance(value, list):
            return [self.wrap(item) for item in value]
        if isinstance(value, AsyncIterator):
            return BlockingIterator(self, value)
        if type(value).__module__.startswith("glac._async") or hasattr(value, "__aenter__"):
            return Blocking(self, value)
        if inspect.ismethod(value):
            return lambda *args, **kwargs: self.wrap(value(*args, **kwargs))
        return value

    def close(self):
        self.run(self._loop.shutdown_asyncgens())
        self.run(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Blocking:
    def __init__(self, loop, inner):
        self.loop, self.inner = loop, inner

    def __getattr__(self, name):
        return self.loop.wrap(getattr(self.inner, name))

    def __repr__(self):
        return repr(self.inner)

    def __enter__(self):
        return self.loop.wrap(self.inner.__aenter__())

    def __exit__(self, *error):
        return self.loop.wrap(self.inner.__aexit__(*error))

    def __iter__(self):
        return self.loop.wrap(aiter(self.inner))


class BlockingIterator:
    def __init__(self, loop, inner):
        self._loop, self._inner = loop, inner

    def __iter__(self):
        return self

    def __next__(self):
        async def step():
            # An asynchronous generator learns of its loop when it is first asked for an item.
            return await anext(self._inner)

        try:
            return self._loop.wrap(self._loop.run(step()))
        except StopAsyncIteration:
            raise StopIteration from None

    def close(self):
        self._loop.run(self._inner.aclose())
