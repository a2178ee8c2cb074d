"""A kernel's process, and the Jupyter messages to and from it."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from jupyter_client.asynchronous.client import AsyncKernelClient

from glac_code.caller import Caller, error_of

# The host takes no more of one result.
MAX_FORMS = 32

# Without the first words, a kernel would outlive a server that is killed.
LAUNCH = ["/usr/bin/setpriv", "--pdeathsig=KILL", sys.executable, "-P", "-m", "glac_code.kernel"]


async def any_of(*futures: asyncio.Future[Any], seconds: float | None = None) -> bool:
    """Waits for one of them, and tells whether that was in time."""
    done, _ = await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)


class Cell:
    """One piece of code. With no caller it is a rehearsal."""

    def __init__(self, code: str, caller: Caller | None, chdir: bool = False) -> None:
        self.code, self.caller, self.chdir = code, caller, chdir
        self.error: dict[str, str] | None = None
        self.execution_count: int | None = None
        self.begun: asyncio.Future[None] = asyncio.Future()
        self.done: asyncio.Future[None] = asyncio.Future()

    def take(self, kind: str, content: dict[str, Any]) -> None:
        match kind:
            case "glac_begun":
                self.execution_count = content["execution_count"]
                self.begun.set_result(None)
            case "stream" if self.caller:
                self.caller.show(content["name"], content["text"])
            case "execute_result" | "display_data" | "update_display_data" if self.caller:
                if data := dict(islice(content["data"].items(), MAX_FORMS)):
                    self.caller.show("result", {"main": kind == "execute_result", "data": data})
            case "error":
                lines = (line.rstrip("\n") for line in content["traceback"])
                self.error = error_of(content["ename"], content["evalue"], "\n".join(lines))
            case "glac_failed" if not self.error:
                self.error = error_of(content["ename"], content["evalue"])
            case "status" if content["execution_state"] == "idle":
                self.done.set_result(None)


class KernelProcess:
    def __init__(self, caller: Caller) -> None:
        self.execution_count = 0
        self._env, self._cause = caller.env, ""
        self._cells: dict[str, Cell] = {}
        self._folder = Path(tempfile.mkdtemp(prefix="kernel-", dir=Path.cwd()))
        connection = str(self._folder / "connection.json")
        self._client = AsyncKernelClient(
            transport="ipc", ip=str(self._folder / "ipc"), connection_file=connection
        )
        self._client.write_connection_file()
        # Past a limit ZeroMQ would drop messages, and with them the end of a cell.
        self._client.context.rcvhwm = 0
        with open(self._folder / "log", "w") as log:
            self._process = subprocess.Popen(
                [*LAUNCH, "-f", connection],
                env=caller.env,
                cwd=caller.cwd,
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
            )
        self.ready: asyncio.Future[None] = asyncio.Future()
        self.ended = asyncio.create_task(self._live())
        """Gives the cause."""

    def send(self, cell: Cell) -> None:
        # Only what has changed, so that the code's own changes to its variables last.
        env = cell.caller.env if cell.caller else self._env
        changes = {name: env.get(name) for name, _ in env.items() ^ self._env.items()}
        self._env = env
        cwd = cell.caller.cwd if cell.caller and cell.chdir else None
        content = {
            "code": cell.code,
            "silent": False,
            "store_history": cell.caller is not None,
            "allow_stdin": False,
            "stop_on_error": False,
        }
        metadata = {"glac": {"env": changes, "cwd": cwd}}
        message = self._client.session.msg("execute_request", content, metadata=metadata)
        self._cells = {message["msg_id"]: cell}
        self._client.shell_channel.send(message)

    def cwd(self) -> str | None:
        with suppress(OSError):
            return os.readlink(f"/proc/{self._process.pid}/cwd")
        return None

    def interrupt(self) -> None:
        self._signal(signal.SIGINT)

    async def kill(self, cause: str) -> None:
        self._cause = cause
        self._signal(signal.SIGKILL)
        await asyncio.wait([self.ended])

    def _signal(self, number: int) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    async def _live(self) -> str:
        loop, exited = asyncio.get_running_loop(), asyncio.Event()
        handle = os.pidfd_open(self._process.pid)
        loop.add_reader(handle, exited.set)
        listening = asyncio.create_task(self._listen())
        await exited.wait()
        loop.remove_reader(handle)
        os.close(handle)
        listening.cancel()
        await asyncio.wait([listening])
        self._client.context.destroy(linger=0)
        status = self._process.wait()
        cause = self._cause or self._explain(status)
        shutil.rmtree(self._folder)
        return cause

    def _explain(self, status: int) -> str:
        if not self.ready.done():
            return "it did not start: " + (self._folder / "log").read_text(errors="replace")[-2000:]
        if status == -signal.SIGKILL:
            return "it was killed, most likely for lack of memory"
        return f"it exited with {status}" if status >= 0 else f"it died of signal {-status}"

    async def _listen(self) -> None:
        self._client.start_channels(stdin=False, hb=False, control=False)
        await self._client.wait_for_ready()
        self.ready.set_result(None)
        await asyncio.gather(self._pass_output_on(), self._discard_replies())

    async def _pass_output_on(self) -> None:
        while True:
            message = await self._client.get_iopub_msg()
            # What threads print after their cell has ended is nobody's.
            cell = self._cells.get(message["parent_header"].get("msg_id"))
            if cell and not cell.done.done():
                cell.take(message["msg_type"], message["content"])
                self.execution_count = cell.execution_count or self.execution_count
            # A flood must not keep the timeout from being seen.
            await asyncio.sleep(0)

    async def _discard_replies(self) -> None:
        while True:
            await self._client.get_shell_msg()
