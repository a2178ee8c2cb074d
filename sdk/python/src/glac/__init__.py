"""The client of Glac, which runs any OCI image in a microVM of its own. Start at `Glac`."""

from typing import TYPE_CHECKING

from . import params, types
from ._sync import Agent, AgentRun, Command, Cube, Desktop, Files, Glac, Sandbox, Terminal
from ._version import __version__
from .errors import (
    AgentError,
    ApiError,
    BadAnswerError,
    BrokenConnectionError,
    CommandLostError,
    ConflictError,
    DeployFailedError,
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

if TYPE_CHECKING:
    from ._async import (
        AsyncAgent,
        AsyncAgentRun,
        AsyncCommand,
        AsyncCube,
        AsyncDesktop,
        AsyncFiles,
        AsyncGlac,
        AsyncSandbox,
        AsyncTerminal,
    )
else:

    def __getattr__(name):
        # A synchronous program should not wait for `asyncio` to be imported.
        if name in __all__:
            from . import _async

            return getattr(_async, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "Agent",
    "AgentError",
    "AgentResult",
    "AgentRun",
    "ApiError",
    "AsyncAgent",
    "AsyncAgentRun",
    "AsyncCommand",
    "AsyncCube",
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
    "Cube",
    "DeployFailedError",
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
