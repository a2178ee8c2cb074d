"""A set of variables: one kernel at a time, which runs one piece of code at a time."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from glac_code.caller import Caller, error_of
from glac_code.process import Cell, KernelProcess, any_of

# How long code has to stop once it has been interrupted. Then its kernel is killed.
GRACE_SECONDS = 10


class Context:
    def __init__(self, name: str) -> None:
        self._name = name
        self._turn = asyncio.Lock()
        self._kernel: KernelProcess | None = None
        self._interrupted = asyncio.Event()
        self._closed = False
        # There while it has variables whose loss has not been told. A file outlives this server.
        self._used = Path(f"{name}.used")

    def describe(self) -> dict[str, Any]:
        count = self._kernel.execution_count if self._kernel else 0
        busy, cwd = self._turn.locked(), self._kernel.cwd() if self._kernel else None
        return {"name": self._name, "busy": busy, "execution_count": count, "cwd": cwd}

    def has_been_used(self) -> bool:
        return self._kernel is not None and self._used.exists()

    def interrupt(self) -> None:
        self._interrupted.set()

    async def close(self) -> None:
        self._closed = True
        self._used.unlink(missing_ok=True)
        if self._kernel:
            await self._kernel.kill("its context was deleted")

    async def warm(self, caller: Caller) -> dict[str, Any]:
        """Takes the path of a run, unless a user's code has, and leaves no trace of that."""
        async with self._turn:
            is_new = self._kernel is None
            kernel = self._kernel = self._kernel or KernelProcess(caller)
            if kernel.execution_count:
                return {}
            for code in ["__import__('glac_code.preload')", "1 / 0"] * is_new + ["1 + 1"] * 2:
                await self._attend(kernel, Cell(code, None), caller, None)
            return {"refused": kernel.ended.result()} if kernel.ended.done() else {}

    async def run(
        self, caller: Caller, code: str, timeout_ms: int | None, chdir: bool
    ) -> dict[str, Any]:
        cell, timed_out, restarted = Cell(code, caller, chdir), False, False
        async with self._turn:
            if self._closed:
                cell.error = error_of("KernelDied", "its context was deleted")
            elif not caller.has_gone():
                if self._kernel is None or self._kernel.ended.done():
                    self._kernel, restarted = KernelProcess(caller), self._used.exists()
                kernel = self._kernel
                # A full disk must not keep code from running, since that may be what clears it.
                with suppress(OSError):
                    self._used.touch()
                timed_out = await self._attend(kernel, cell, caller, timeout_ms)
                if kernel.ended.done():
                    self._kernel, restarted = None, True
                    self._used.unlink(missing_ok=True)
                    lost = f"the kernel and its variables are gone: {kernel.ended.result()}"
                    cell.error = error_of("KernelDied", lost)
        return {
            "error": cell.error,
            "execution_count": cell.execution_count,
            "timed_out": timed_out,
            "restarted": restarted,
            "truncated": caller.truncated,
        }

    async def _attend(
        self, kernel: KernelProcess, cell: Cell, caller: Caller, timeout_ms: int | None
    ) -> bool:
        """Sees a cell to its end or its kernel's, and tells whether its time ran out."""
        self._interrupted.clear()
        ends = (cell.done, kernel.ended)
        stops = [asyncio.create_task(stop) for stop in (self._interrupted.wait(), caller.gone())]
        await any_of(kernel.ready, kernel.ended, *stops)
        is_sent, in_time = kernel.ready.done() and not kernel.ended.done(), True
        if is_sent:
            kernel.send(cell)
            in_time = await any_of(*ends, *stops, seconds=timeout_ms and timeout_ms / 1000)
        for stop in stops:
            stop.cancel()
        await asyncio.wait(stops)

        # An idle kernel ignores an interrupt, so that waits for the cell to begin.
        if is_sent:
            await any_of(cell.begun, *ends, seconds=GRACE_SECONDS)
        if not (cell.done.done() or kernel.ended.done()):
            # The kernel has nothing to say of one that comes just before or after the code.
            cell.error = error_of("KeyboardInterrupt", "")
            if is_sent:
                kernel.interrupt()
                if not await any_of(*ends, seconds=GRACE_SECONDS):
                    await kernel.kill(f"the code went on for {GRACE_SECONDS} s after its interrupt")
        return not in_time
