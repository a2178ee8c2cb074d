"""Why a call failed. A command's exit code and an exception in `run_code` are results instead."""


class GlacError(Exception):
    """The base of every error here. Only the server's refusals fill in all of these fields."""

    code: str | None = None
    """The API's name for the cause, such as `name_taken`. A newer server may have more."""
    retryable: bool = False
    """Whether the same call may succeed later. The client has already waited for `patience`."""
    field: str | None = None
    """The request's field that is at fault."""
    status: int | None = None
    """The HTTP status, unless the error came in the middle of a stream."""
    request_id: str | None = None
    """What the server's log calls the request."""
    retry_after: float | None = None
    """The seconds that the server asked the client to wait."""


class ApiError(GlacError):
    """The server refused the call."""

    code: str

    def __init__(self, message: str, code: str = "unknown") -> None:
        super().__init__(message)
        self.code = code


class InvalidRequestError(ApiError):
    """The request is malformed, or cannot apply."""


class UnauthorizedError(ApiError):
    """The key is unknown or revoked, or the token has expired."""


class ForbiddenError(ApiError):
    """The key, the token, the plan or the guest's user does not allow it."""


class NotFoundError(ApiError):
    """There is no such object or file."""


class ConflictError(ApiError):
    """The object's state does not allow it."""


class SandboxFailedError(ConflictError):
    """The sandbox did not start. Restart it or delete it."""


class CommandLostError(ConflictError):
    """The sandbox stopped during the command or call."""


class DeployFailedError(ConflictError):
    """A deploy or a rollback failed. What was serving before still is."""


class RateLimitedError(ApiError):
    """There are too many calls, commands or builds."""


class UnavailableError(ApiError):
    """The server has no room for the call just now, or a part of its cluster is away."""


class SettingsError(GlacError):
    """There is no usable URL or key."""


class UnreachableError(GlacError):
    """The call was not sent."""

    retryable = True


class BrokenConnectionError(GlacError):
    """The call may or may not have been carried out."""


class BadAnswerError(GlacError):
    """The answer is not one of Glac's."""


class FileChangedError(GlacError):
    """A download broke and cannot be resumed, since the file is no longer the same."""


class TemplateFailedError(GlacError):
    """A template's build failed. `code` is its `failure_code`."""


class AgentError(GlacError):
    """A coding agent could not be started."""


class DesktopError(GlacError):
    """The desktop could not carry out an action."""
