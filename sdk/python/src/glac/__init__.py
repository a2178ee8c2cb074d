"""The client of Glac, which runs any OCI image in a microVM of its own.

from glac import Glac

with Glac().sandboxes.create() as sbx:
    print(sbx.run(["uname", "-r"]).stdout)
"""

from . import params, types
from ._async.agent import AsyncAgent, AsyncAgentRun
from ._async.client import AsyncGlac
from ._async.commands import AsyncCommand
from ._async.desktop import AsyncDesktop
from ._async.files import AsyncFiles
from ._async.sandbox import AsyncSandbox
from ._async.terminal import AsyncTerminal
from ._sync.agent import Agent, AgentRun
from ._sync.client import Glac
from ._sync.commands import Command
from ._sync.desktop import Desktop
from ._sync.files import Files
from ._sync.sandbox import Sandbox
from ._sync.terminal import Terminal
from ._version import __version__
from .errors import (
    AgentError,
    ApiError,
    BadAnswerError,
    BrokenConnectionError,
    CommandLostError,
    ConflictError,
    DesktopError,
    FileChangedError,
    ForbiddenError,
    GlacError,
    InvalidRequestError,
    NotFoundError,
    RateLimitedError,
    SandboxFailedError,
    SettingsError,
    TemplateFailedError,
    UnauthorizedError,
    UnavailableError,
    UnreachableError,
)
from .results import AgentResult, CodeResult, Output, RichResult, RunResult

__all__ = [
    "Agent",
    "AgentError",
    "AgentResult",
    "AgentRun",
    "ApiError",
    "AsyncAgent",
    "AsyncAgentRun",
    "AsyncCommand",
    "AsyncDesktop",
    "AsyncFiles",
    "AsyncGlac",
    "AsyncSandbox",
    "AsyncTerminal",
    "BadAnswerError",
    "BrokenConnectionError",
    "CodeResult",
    "Command",
    "CommandLostError",
    "ConflictError",
    "Desktop",
    "DesktopError",
    "FileChangedError",
    "Files",
    "ForbiddenError",
    "Glac",
    "GlacError",
    "InvalidRequestError",
    "NotFoundError",
    "Output",
    "RateLimitedError",
    "RichResult",
    "RunResult",
    "Sandbox",
    "SandboxFailedError",
    "SettingsError",
    "TemplateFailedError",
    "Terminal",
    "UnauthorizedError",
    "UnavailableError",
    "UnreachableError",
    "__version__",
    "params",
    "types",
]
