"""The asynchronous client."""

from .agent import AsyncAgent, AsyncAgentRun
from .client import AsyncGlac
from .commands import AsyncCommand
from .cube import AsyncCube
from .desktop import AsyncDesktop
from .files import AsyncFiles
from .sandbox import AsyncSandbox
from .terminal import AsyncTerminal

__all__ = [
    "AsyncAgent",
    "AsyncAgentRun",
    "AsyncCommand",
    "AsyncCube",
    "AsyncDesktop",
    "AsyncFiles",
    "AsyncGlac",
    "AsyncSandbox",
    "AsyncTerminal",
]
