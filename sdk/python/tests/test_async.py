"""What only the asynchronous client can do."""

import asyncio
from contextlib import aclosing

import pytest

from glac import AsyncGlac, NotFoundError


@pytest.fixture
def run(shared):
    async def main(test):
        async with AsyncGlac() as glac:
            await test(glac, glac.sandboxes.handle(shared))

    return lambda test: asyncio.run(main(test))


def test_cancelling_a_task_deletes_the_sandbox_of_its_block(run):
    async def test(glac, _):
        sbx, running = await glac.sandboxes.create(), asyncio.Event()

        async def work():
            async with sbx:
                await sbx.run("echo; exec sleep 1000", on_stdout=lambda _: running.set())

        task = asyncio.create_task(work())
        await running.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        with pytest.raises(NotFoundError):
            await sbx.refresh()

    run(test)


def test_any_number_of_readers_leave_room_for_another_call(run):
    async def test(_, sbx):
        command = await sbx.exec(["cat"], stdin="a", open_stdin=True)
        # More than the 100 connections at which `httpx` would stop by default.
        readers = [command.output() for _ in range(110)]
        for reader in readers:
            assert (await anext(reader)).text == "a"
        await command.close_stdin()
        for reader in readers:
            await reader.aclose()

    run(test)


def test_writes_at_the_same_time_all_arrive(run):
    async def test(_, sbx):
        command = await sbx.exec(["cat"], open_stdin=True)
        await asyncio.gather(*(command.write_stdin(str(digit)) for digit in range(10)))
        await command.close_stdin()
        assert (await command.wait()).stdout == "0123456789"

    run(test)


def test_sources_and_callbacks_may_be_asynchronous(run, path):
    async def test(_, sbx):
        seen = asyncio.Queue()
        await sbx.files.write(path, "piped")
        async with aclosing(sbx.files.read_stream(path)) as chunks:
            await sbx.files.upload(chunks, f"{path}.copy")
        await sbx.run(["cat", f"{path}.copy"], on_stdout=seen.put)
        assert seen.get_nowait() == "piped"

    run(test)
