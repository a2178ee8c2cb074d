"""What the asynchronous client does differently from its twin, `_sync/runtime.py`."""

import asyncio
import inspect
from asyncio import Lock, sleep
from asyncio import to_thread as run_blocking
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import httpx

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

__all__ = ["Chunks", "Lock", "close_with", "iterate", "notify", "receive", "run_blocking", "sleep"]

T = TypeVar("T")

Chunks: TypeAlias = Iterable[bytes] | AsyncIterable[bytes]


def close_with(owner: object, pool: httpx.AsyncHTTPTransport) -> None:
    """Does nothing, since closing needs a running loop, which a finaliser cannot count on."""


async def iterate(chunks: Chunks) -> AsyncIterator[bytes]:
    if isinstance(chunks, AsyncIterable):
        async for chunk in chunks:
            yield chunk
    else:
        for chunk in chunks:
            yield chunk


async def notify(callback: Callable[[T], object] | None, value: T) -> None:
    """Calls back, with a plain function or a coroutine function."""
    if callback is not None and inspect.isawaitable(result := callback(value)):
        await result


async def receive(socket: "ClientConnection", timeout: float | None) -> bytes | str:
    async with asyncio.timeout(timeout):
        return await socket.recv()
