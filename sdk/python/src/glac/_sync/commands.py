# Generated from _async/commands.py by scripts/generate.py. Do not edit.
"""Commands that have been started."""

import base64
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import TypeAlias

from .. import _operations as op
from .. import params, types
from .._cursors import OutputCursor
from .._request import Request, present, to_bytes
from .._text import Tail
from ..results import Output, RunResult
from .runtime import Lock, notify
from .terminal import Terminal
from .transport import Transport

OnText: TypeAlias = Callable[[str], object]


class Command:
    """A command in a sandbox. It runs whether or not anyone reads or holds this."""

    def __init__(
        self,
        transport: Transport,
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

    def refresh(self, *, wait: bool = False) -> types.Exec:
        """Reads `info` again; with `wait`, once the command has ended."""
        request = op.GET_EXEC(self._sandbox, self.id, query={"wait": wait})
        self._info = info = self._transport.call(request)
        self.id = info.id
        return info

    def output(self, *, offset: int = 0, follow: bool = True) -> Generator[Output, None]:
        """Its output from `offset`, each byte once: to its end, or without `follow`, so far."""
        # By the next call or connection, this name may mean a later run.
        if self.id == "service":
            self.refresh()
        cursor = OutputCursor(self._sandbox, self.id, offset, follow)
        with closing(self._transport.follow(cursor)) as pieces:
            for output in pieces:
                yield output

    def __iter__(self) -> Iterator[Output]:
        return self.output()

    def wait(
        self, *, on_stdout: OnText | None = None, on_stderr: OnText | None = None
    ) -> RunResult:
        """Waits for its end. The result has the last 16 MiB of output, and the callbacks all."""
        tail, callbacks = Tail(), {"stdout": on_stdout, "stderr": on_stderr}
        with closing(self.output()) as pieces:
            for output in pieces:
                tail.add(output)
                if output.text:
                    notify(callbacks.get(output.stream), output.text)
        info = self.refresh(wait=True)
        fields = info.raw | {"truncated": tail.truncated}
        return RunResult(fields, tail.of("stdout"), tail.of("stderr"))

    def write_stdin(self, data: str | bytes, *, close: bool = False) -> None:
        """Feeds a command that was started with `open_stdin`, and returns once it has the data.

        The handle that started it counts the input, so it can repeat a write that broke, and must
        be the only one to write. Any other handle raises `BrokenConnectionError` then.
        """
        content = to_bytes(data)
        with self._stdin_lock:
            # If this fails, nobody knows how much has arrived.
            offset, self._stdin_offset = self._stdin_offset, None
            request = op.WRITE_STDIN(
                self._sandbox,
                self.id,
                query={"offset": offset, "close": close},
                body=content,
                repeatable=offset is not None or not content,
            )
            self._transport.fetch(request, done_if="command_ended")
            self._stdin_offset = None if offset is None else offset + len(content)

    def close_stdin(self) -> None:
        self.write_stdin(b"", close=True)

    def kill(self, signal: str | int = "SIGTERM") -> None:
        """Signals its process group. A command that has ended is left alone."""
        request = op.KILL_EXEC(self._sandbox, self.id, body={"signal": signal})
        self._info = self._transport.call(request)

    def attach(self, *, offset: int = 0) -> Terminal:
        """Joins a command that has a terminal, to read its output from `offset`."""
        terminal = Terminal(self._transport, self._sandbox, self.id, offset)
        terminal.connect()
        return terminal


class Commands:
    """A sandbox's commands. `service` works in place of the id of its service."""

    def __init__(self, transport: Transport, sandbox: str) -> None:
        self._transport = transport
        self._sandbox = sandbox

    def handle(self, command: str) -> Command:
        """A command by its id, with no call."""
        return Command(self._transport, self._sandbox, command)

    def get(self, command: str) -> Command:
        info = self.handle(command).refresh()
        return Command(self._transport, self._sandbox, info)

    def list(self) -> Iterator[Command]:
        """Those that are running, and the ended ones that are still kept."""
        for page in self._transport.pages(op.LIST_EXECS(self._sandbox)):
            for info in page.execs:
                yield Command(self._transport, self._sandbox, info)


def command_body(
    command: params.CommandLine | None, stdin: str | bytes | None, options: Mapping[str, object]
) -> dict[str, object]:
    """Input and output travel as base64, so that a result has both its bytes and its text."""
    encoded = None if stdin is None else base64.b64encode(to_bytes(stdin)).decode()
    return {**options, **present(command=command, stdin=encoded, encoding="base64")}


def run_command(transport: Transport, request: Request[types.RunResult]) -> RunResult:
    answer = transport.call(request)
    return RunResult(answer.raw, base64.b64decode(answer.stdout), base64.b64decode(answer.stderr))
