"""IPython's kernel, with the variables and the folder of each run's command."""

import asyncio
import os
import random
import signal
import sys
from typing import Any

from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config


class Kernel(IPythonKernel):
    _has_been_used = False

    async def do_execute(
        self, code: str, silent: bool, store_history: bool = True, **options: Any
    ) -> Any:
        request = self.get_parent()
        for name, value in request["metadata"]["glac"]["env"].items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if cwd := request["metadata"]["glac"]["cwd"]:
            os.chdir(cwd)
        if not self._has_been_used:
            _reseed()
            # With any handler, every signal wakes the loop, so an interrupt reaches an `await`.
            asyncio.get_running_loop().add_signal_handler(signal.SIGURG, lambda: None)
        self._has_been_used |= store_history

        count = self.execution_count if store_history else None
        self.session.send(self.iopub_socket, "glac_begun", {"execution_count": count}, request)
        reply = await super().do_execute(code, silent, store_history, **options)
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


def _reseed() -> None:
    """Or every copy of a template would draw the same numbers."""
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


if __name__ == "__main__":
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.update(colors="nocolor", xmode="Plain", display_page=True)
    IPKernelApp.launch_instance(kernel_class=Kernel, config=config, quiet=True)
