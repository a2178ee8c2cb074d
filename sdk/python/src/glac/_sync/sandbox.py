# Generated from _async/sandbox.py by scripts/generate.py. Do not edit.
"""One sandbox."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, Self, Unpack
from urllib.parse import quote

from .. import _operations as op
from .. import params, types
from .._cursors import CodeCursor
from .._request import Request, present, to_bytes, with_checkpoint
from ..errors import NotFoundError, SandboxFailedError
from ..results import CodeResult, RichResult, RunResult
from .agent import Agent
from .commands import Command, Commands, OnText, command_body, run_command
from .contexts import Contexts
from .files import Files
from .runtime import notify
from .terminal import Terminal
from .transport import Transport


class Sandbox:
    """A handle on a microVM. Leaving an `with` block deletes the sandbox.

    Calls wait while it starts, and wake it if it sleeps.
    """

    def __init__(self, transport: Transport, sandbox: str | types.Sandbox) -> None:
        self.id = sandbox if isinstance(sandbox, str) else sandbox.id
        """Its id. A handle that was made from a name has that here until it has `info`."""
        self._info = None if isinstance(sandbox, str) else sandbox
        self._transport = transport

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(NotFoundError):
            self.delete()

    @property
    def info(self) -> types.Sandbox:
        """What the server last said of it."""
        if self._info is None:
            raise RuntimeError(f"sandbox {self.id} has not been read yet; call `refresh()` first")
        return self._info

    @property
    def files(self) -> Files:
        return Files(self._transport, self.id)

    @property
    def commands(self) -> Commands:
        return Commands(self._transport, self.id)

    @property
    def contexts(self) -> Contexts:
        return Contexts(self._transport, self.id)

    def refresh(self) -> types.Sandbox:
        return self._learn(op.GET_SANDBOX(self.id))

    def wait(self) -> types.Sandbox:
        """Waits until it has started. Raises `SandboxFailedError`, with the cause, if it cannot."""
        info = self._learn(op.GET_SANDBOX(self.id, query={"wait": True}))
        if info.status == "failed":
            message = f"sandbox {info.name or info.id} failed to start: {info.failure}"
            raise SandboxFailedError(message, "sandbox_failed")
        return info

    def run(
        self,
        command: params.CommandLine,
        *,
        stdin: str | bytes | None = None,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        **options: Unpack[params.CommandOptions],
    ) -> RunResult:
        """Runs a command to its end: a string under `sh -c`, a list as it is."""
        if on_stdout is not None or on_stderr is not None:
            started = self.exec(command, stdin=stdin, **options)
            return started.wait(on_stdout=on_stdout, on_stderr=on_stderr)
        request = op.RUN(self.id, body=command_body(command, stdin, options))
        return run_command(self._transport, request)

    def exec(
        self,
        command: params.CommandLine,
        *,
        stdin: str | bytes | None = None,
        open_stdin: bool = False,
        **options: Unpack[params.CommandOptions],
    ) -> Command:
        """Starts a command. With `open_stdin`, its input stays open after `stdin`."""
        data = None if stdin is None else to_bytes(stdin)
        body = command_body(command, data, {**options, "open_stdin": open_stdin})
        info = self._transport.call(op.EXEC(self.id, body=body))
        return Command(self._transport, self.id, info, len(data or b""))

    def terminal(
        self,
        command: params.CommandLine | None = None,
        *,
        cols: int = 80,
        rows: int = 24,
        **options: Unpack[params.CommandOptions],
    ) -> Terminal:
        """Starts a command, by default the user's shell, on a terminal, and joins it."""
        body = command_body(command, None, {**options, "tty": {"cols": cols, "rows": rows}})
        info = self._transport.call(op.EXEC(self.id, body=body))
        return Command(self._transport, self.id, info).attach()

    def run_code(
        self,
        code: str,
        *,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        on_result: Callable[[RichResult], object] | None = None,
        **options: Unpack[params.CodeOptions],
    ) -> CodeResult:
        """Runs Python in a Jupyter kernel of `glac/code`. An exception in it is a result."""
        body = {**options, "code": code}
        callbacks: dict[str, Callable[[Any], object] | None]
        callbacks = {"stdout": on_stdout, "stderr": on_stderr, "result": on_result}
        if all(callback is None for callback in callbacks.values()):
            return CodeResult((self._transport.call(op.RUN_CODE(self.id, body=body))).raw)
        cursor = CodeCursor(self.id, body)
        with closing(self._transport.follow(cursor)) as items:
            for kind, value in items:
                notify(callbacks[kind], value)
        return cursor.result()

    def agent(self, name: str, *, conversation: str | None = None) -> Agent:
        """A coding agent of `glac/agents` (`claude`, `codex`), perhaps in a `conversation`."""
        return Agent(self, name, conversation)

    def url(self, port: int, *, token: bool = False, expires_in_seconds: int | None = None) -> str:
        """The link to a port. With `token`, a browser can open it though it is not public."""
        if expires_in_seconds is not None and not token:
            raise ValueError("only a token expires; give `token=True` with `expires_in_seconds`")
        link = self._transport.call(op.GET_PORT_LINK(self.id, port))
        if not token:
            return link.url
        made = self.token(["ports"], expires_in_seconds=expires_in_seconds)
        return f"{link.url.rstrip('/')}/?sandbox_token={quote(made.token, safe='')}"

    def token(
        self, scopes: Sequence[params.Scope], *, expires_in_seconds: int | None = None
    ) -> types.Token:
        """A stand-in for the key, for these uses of this sandbox alone."""
        body = present(scopes=scopes, expires_in_seconds=expires_in_seconds)
        return self._transport.call(op.CREATE_TOKEN(self.id, body=body, repeatable=True))

    def update(self, **changes: Unpack[params.UpdateSandbox]) -> types.Sandbox:
        """Changes the fields that are given. `None` means none, or never."""
        # After a renaming, the old name would find nothing.
        repeatable = "name" not in changes or self._info is not None
        body = with_checkpoint(changes)
        return self._learn(op.UPDATE_SANDBOX(self.id, body=body, repeatable=repeatable))

    def sleep(self, tier: params.SleepTier | None = None) -> types.Sandbox:
        """Puts it to sleep now, by default `paused`."""
        return self._learn(op.SLEEP_SANDBOX(self.id, body=present(tier=tier), repeatable=True))

    def restart(self) -> types.Sandbox:
        """Boots it again from its disk, and returns once it runs."""
        return self._learn(op.RESTART_SANDBOX(self.id))

    def snapshot(self, name: str | None = None) -> types.Snapshot:
        """Keeps its memory, processes and disk, for `sandboxes.create(snapshot=…)`."""
        return self._transport.call(op.CREATE_SNAPSHOT(self.id, body=present(name=name)))

    def fork(self, count: int = 1) -> "list[Sandbox]":
        """Copies of this instant, with its processes running."""
        forks = self._transport.call(op.FORK_SANDBOX(self.id, body={"count": count}))
        return [Sandbox(self._transport, info) for info in forks.sandboxes]

    def metrics(self) -> list[types.Sample]:
        """Its use of CPU, memory and disk in the last 10 minutes, ending with now."""
        return (self._transport.call(op.GET_SANDBOX_METRICS(self.id))).samples

    def delete(self) -> None:
        self._transport.delete(op.DELETE_SANDBOX(self.id))

    def _learn(self, request: Request[types.Sandbox]) -> types.Sandbox:
        self._info = info = self._transport.call(request)
        self.id = info.id
        return info
