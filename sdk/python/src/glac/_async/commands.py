"""Commands that have been started."""

import base64
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import TypeAlias

from .. import _operations as op
from .. import params, types
from .._cursors import OutputCursor
from .._request import Request, present, to_bytes
from .._text import Tail
from ..results import Output, RunResult
from .runtime import Lock, notify
from .terminal import AsyncTerminal
from .transport import AsyncTransport

OnText: TypeAlias = Callable[[str], object]


class AsyncCommand:
    """A command in a sandbox. It runs whether or not anyone reads or holds this."""

    def __init__(
        self,
        transport: AsyncTransport,
        sandbox: str,
        command: str | types.Exec,
        stdin_offset: int | None = None,
    ) -> None:
        self.id = command if isinstance(command, str) else command.id
        self._info = None if isinstance(command, str) else command
        self._transport = transport
        self._sandbox = sandbox
        self._stdin_offset = stdin_offset
        self._stdin_lock = Lock()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} in {self._sandbox}>"

    @property
    def info(self) -> types.Exec:
        """What the server last said of it."""
        if self._info is None:
            raise RuntimeError(f"command {self.id} has not been read yet; call `refresh()` first")
        return self._info

    async def refresh(self, *, wait: bool = False) -> types.Exec:
        """Reads `info` again; with `wait`, once the command has ended."""
        request = op.GET_EXEC(self._sandbox, self.id, query={"wait": wait})
        self._info = info = await self._transport.call(request)
        self.id = info.id
        return info

    async def output(self, *, offset: int = 0, follow: bool = True) -> AsyncGenerator[Output, None]:
        """Its output from `offset`, each byte once: to its end, or without `follow`, so far."""
        # By the next call or connection, this name may mean a later run.
        if self.id == "service":
            await self.refresh()
        cursor = OutputCursor(self._sandbox, self.id, offset, follow)
        async with aclosing(self._transport.follow(cursor)) as pieces:
            async for output in pieces:
                yield output

    def __aiter__(self) -> AsyncIterator[Output]:
        return self.output()

    async def wait(
        self, *, on_stdout: OnText | None = None, on_stderr: OnText | None = None
    ) -> RunResult:
        """Waits for its end. The result has the last 16 MiB of output, and the callbacks all."""
        tail, callbacks = Tail(), {"stdout": on_stdout, "stderr": on_stderr}
        async with aclosing(self.output()) as pieces:
            async for output in pieces:
                tail.add(output)
                if output.text:
                    await notify(callbacks.get(output.stream), output.text)
        info = await self.refresh(wait=True)
        fields = info.raw | {"truncated": tail.truncated}
        return RunResult(fields, tail.of("stdout"), tail.of("stderr"))

    async def write_stdin(self, data: str | bytes, *, close: bool = False) -> None:
        """Feeds a command that was started with `open_stdin`, and returns once it has the data.

        The handle that started it counts the input, so it can repeat a write that broke, and must
        be the only one to write. Any other handle raises `BrokenConnectionError` then.
        """
        content = to_bytes(data)
        async with self._stdin_lock:
            # If this fails, nobody knows how much has arrived.
            offset, self._stdin_offset = self._stdin_offset, None
            request = op.WRITE_STDIN(
                self._sandbox,
                self.id,
                query={"offset": offset, "close": close},
                body=content,
                repeatable=offset is not None or not content,
            )
            await self._transport.fetch(request, done_if="command_ended")
            self._stdin_offset = None if offset is None else offset + len(content)

    async def close_stdin(self) -> None:
        await self.write_stdin(b"", close=True)

    async def kill(self, signal: str | int = "SIGTERM") -> None:
        """Signals its process group. A command that has ended is left alone."""
        request = op.KILL_EXEC(self._sandbox, self.id, body={"signal": signal})
        self._info = await self._transport.call(request)

    async def attach(self, *, offset: int = 0) -> AsyncTerminal:
        """Joins a command that has a terminal, to read its output from `offset`."""
        terminal = AsyncTerminal(self._transport, self._sandbox, self.id, offset)
        await terminal.connect()
        return terminal


class AsyncCommands:
    """A sandbox's commands. `service` works in place of the id of its service."""

    def __init__(self, transport: AsyncTransport, sandbox: str) -> None:
        self._transport = transport
        self._sandbox = sandbox

    def handle(self, command: str) -> AsyncCommand:
        """A command by its id, with no call."""
        return AsyncCommand(self._transport, self._sandbox, command)

    async def get(self, command: str) -> AsyncCommand:
        info = await self.handle(command).refresh()
        return AsyncCommand(self._transport, self._sandbox, info)

    async def list(self) -> AsyncIterator[AsyncCommand]:
        """Those that are running, and the ended ones that are still kept."""
        async for page in self._transport.pages(op.LIST_EXECS(self._sandbox)):
            for info in page.execs:
                yield AsyncCommand(self._transport, self._sandbox, info)


def command_body(
    command: params.CommandLine | None, stdin: str | bytes | None, options: Mapping[str, object]
) -> dict[str, object]:
    """Input and output travel as base64, so that a result has both its bytes and its text."""
    encoded = None if stdin is None else base64.b64encode(to_bytes(stdin)).decode()
    return {**options, **present(command=command, stdin=encoded, encoding="base64")}


async def run_command(transport: AsyncTransport, request: Request[types.RunResult]) -> RunResult:
    answer = await transport.call(request)
    return RunResult(answer.raw, base64.b64decode(answer.stdout), base64.b64decode(answer.stderr))
