"""IPython's kernel, with the variables and the folder of each run's command."""

import asyncio
import os
import random
import signal
import sys
from contextlib import nullcontext
from typing import Any

from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config

from glac_code.stream import Stream


class Kernel(IPythonKernel):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._has_been_used = False
        self._streams = [it for it in (sys.stdout, sys.stderr) if isinstance(it, Stream)]
        # IPython would keep a copy of all that is printed.
        self.shell._tee = lambda channel: nullcontext()

    async def do_execute(
        self, code: str, silent: bool, store_history: bool = True, **options: Any
    ) -> Any:
        request = self.get_parent()
        _follow(**request["metadata"]["glac"])
        if not self._has_been_used:
            _prepare()
        self._has_been_used |= store_history

        count = self.execution_count if store_history else None
        self.session.send(self.iopub_socket, "glac_begun", {"execution_count": count}, request)
        reply = await super().do_execute(code, silent, store_history, **options)
        for stream in self._streams:
            stream.drain()
        # IPython publishes no error for some exceptions, such as a group.
        if reply["status"] == "error":
            error = {key: reply.get(key, "") for key in ("ename", "evalue")}
            self.session.send(self.iopub_socket, "glac_failed", error, request)
        self.shell.history_manager.outputs.clear()
        if not store_history:
            self._forget_results()
        return reply

    def _forget_results(self) -> None:
        hook, names = self.shell.displayhook, self.shell.user_ns
        names["_oh"].clear()
        names.pop(f"_{hook.prompt_count}", None)
        for name in "_", "__", "___":
            names[name] = ""
            setattr(hook, name, "")


def _follow(env: dict[str, str | None], cwd: str | None) -> None:
    if "PYTHONPATH" in env:
        old, new = (
            it.split(":") if it else [] for it in (os.getenv("PYTHONPATH"), env["PYTHONPATH"])
        )
        sys.path[:] = new + [folder for folder in sys.path if folder not in old]
    for name, value in env.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if cwd:
        os.chdir(cwd)


def _prepare() -> None:
    # Or every copy of a template would draw the same numbers.
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    # Only now, so that no file in the working folder can keep the kernel from starting.
    if "" not in sys.path:
        sys.path.insert(0, "")
    # With any handler, every signal wakes the loop, so an interrupt reaches an `await`.
    asyncio.get_running_loop().add_signal_handler(signal.SIGURG, lambda: None)


if __name__ == "__main__":
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.update(colors="nocolor", xmode="Plain", display_page=True)
    IPKernelApp.launch_instance(
        kernel_class=Kernel, outstream_class="glac_code.stream.Stream", config=config, quiet=True
    )
