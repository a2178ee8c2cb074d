"""What the synchronous client does differently from its twin, `_async/runtime.py`.

This is the one file in this folder that is written by hand.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator
from threading import Lock
from time import sleep
from typing import TYPE_CHECKING, TypeAlias, TypeVar, TypeVarTuple

import httpx

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

__all__ = ["Chunks", "Lock", "close_with", "iterate", "notify", "receive", "run_blocking", "sleep"]

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

Chunks: TypeAlias = Iterable[bytes]


def close_with(owner: object, pool: httpx.HTTPTransport) -> None:
    """Closes the connections of a client that is dropped, so that `Glac()` needs no `with`."""
    weakref.finalize(owner, pool.close)


def iterate(chunks: Chunks) -> Iterator[bytes]:
    return iter(chunks)


def notify(callback: Callable[[T], object] | None, value: T) -> None:
    if callback is not None:
        callback(value)


def receive(socket: "ClientConnection", timeout: float | None) -> bytes | str:
    return socket.recv(timeout)


def run_blocking(function: Callable[[*Ts], T], *args: *Ts) -> T:
    return function(*args)
