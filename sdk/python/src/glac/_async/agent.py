"""Coding agents. All that is known of each one's CLI is in the image, in `glac-run-agent`."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from .._text import KEPT_BYTES
from .._transcript import Transcript
from ..errors import AgentError, CommandLostError, InvalidRequestError, NotFoundError
from ..results import AgentResult
from .commands import AsyncCommand
from .runtime import Lock, sleep

if TYPE_CHECKING:
    from .sandbox import AsyncSandbox

HOME = "/home/user"
NOT_FOUND = 127
POLL_SECONDS = 0.05
WRONG_IMAGE = "this sandbox has no agents; create it with the image `glac/agents`"


class AsyncAgentRun:
    """One turn of an agent. Iterating gives its CLI's JSON events, each time from the first."""

    def __init__(self, command: AsyncCommand) -> None:
        self.command = command
        self.conversation: str | None = None
        """The conversation's id, once reading has come to it."""
        self._cancelled = False
        self._finished: Transcript | None = None

    def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        return self._read(Transcript())

    async def wait(self) -> AgentResult:
        """Waits for its end. An agent's failure is a result, with `ok` false."""
        transcript = self._finished or Transcript()
        if not self._finished:
            async for _ in self._read(transcript):
                pass
        info = await self.command.refresh(wait=True)
        if info.exit_code is None:
            raise CommandLostError("the sandbox stopped during the agent's run", "command_lost")
        return AgentResult(
            ok=transcript.ok,
            text=transcript.text,
            conversation=self.conversation,
            cancelled=self._cancelled and not transcript.ok,
            timed_out=info.timed_out,
            exit_code=info.exit_code,
            stderr=transcript.stderr,
        )

    async def cancel(self, *, grace_ms: int = 5000) -> None:
        """Ends it with SIGTERM, and SIGKILL if it is still there after `grace_ms`."""
        if (await self.command.refresh()).status != "running":
            return
        self._cancelled = True
        await self.command.kill("SIGTERM")
        deadline = time.monotonic() + grace_ms / 1000
        while (await self.command.refresh()).status == "running":
            if time.monotonic() >= deadline:
                await self.command.kill("SIGKILL")
                await self.command.refresh(wait=True)
                return
            await sleep(POLL_SECONDS)

    async def _read(self, transcript: Transcript) -> AsyncGenerator[dict[str, Any], None]:
        async with aclosing(self.command.output()) as pieces:
            async for output in pieces:
                events = transcript.feed(output)
                self.conversation = transcript.conversation or self.conversation
                for event in events:
                    yield event
        self._finished = transcript


class AsyncAgent:
    """A conversation with a coding agent, which runs unattended, as `user`."""

    def __init__(self, sandbox: "AsyncSandbox", name: str, conversation: str | None) -> None:
        self.name = name
        self._sandbox = sandbox
        self._conversation = conversation
        self._last: AsyncAgentRun | None = None
        self._turn = Lock()

    @property
    def conversation(self) -> str | None:
        """The id to give `sandbox.agent` later, once a run has been read far enough to know it."""
        return (self._last and self._last.conversation) or self._conversation

    async def run(
        self,
        prompt: str,
        *,
        cwd: str = HOME,
        model: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout_ms: int | None = None,
        args: Sequence[str] = (),
    ) -> AsyncAgentRun:
        """Starts the next turn, once the one before has ended. `args` go to the agent's CLI.

        Raises `AgentError` if the agent's key is missing, or the image is not `glac/agents`.
        """
        if isinstance(args, str):
            raise TypeError("`args` is a list of arguments, not one string")
        async with self._turn:
            await self._finish_last()
            line = ["glac-run-agent", self.name]
            line += ["--resume", self._conversation] if self._conversation else []
            line += ["--model", model] if model else []
            try:
                command = await self._sandbox.exec(
                    [*line, "--", *args],
                    stdin=prompt,
                    user="user",
                    cwd=cwd,
                    env=env or {},
                    timeout_ms=timeout_ms,
                )
            except InvalidRequestError as error:
                # Another image may lack the user or its home, as well as the program.
                if error.field == "user" or (error.field == "cwd" and cwd == HOME):
                    raise AgentError(WRONG_IMAGE) from error
                raise
            await self._check_start(command)
            self._last = AsyncAgentRun(command)
            return self._last

    async def _finish_last(self) -> None:
        if self._last is None:
            return
        # The conversation is on the disk, and outlives both the command and its output.
        try:
            await self._last.wait()
            output_gone = self._last.command.info.output_bytes > KEPT_BYTES
        except CommandLostError:
            output_gone = False
        except NotFoundError:
            output_gone = True
        self._conversation, self._last = self.conversation, None
        if output_gone and self._conversation is None:
            raise AgentError(
                "the last run was never read and its output is no longer kept, so its "
                "conversation is unknown; run again to begin a new one"
            )

    async def _check_start(self, command: AsyncCommand) -> None:
        transcript = Transcript()
        async with aclosing(command.output()) as pieces:
            async for output in pieces:
                transcript.feed(output)
                if transcript.refusal is not None:
                    raise AgentError(transcript.refusal)
                if transcript.started:
                    return
        info = await command.refresh(wait=True)
        if info.exit_code == NOT_FOUND:
            raise AgentError(WRONG_IMAGE)
        end = "timed out" if info.timed_out else f"exited with {info.exit_code}"
        raise AgentError(f"{self.name} {end} before it started: {transcript.stderr}".strip(": \n"))
