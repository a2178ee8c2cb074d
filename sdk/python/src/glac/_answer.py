"""Reading the server's answers and refusals."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import httpx

from . import errors

_BY_CODE: dict[str, type[errors.ApiError]] = {
    "command_lost": errors.CommandLostError,
    "deploy_failed": errors.DeployFailedError,
    "sandbox_failed": errors.SandboxFailedError,
    # These also come within streams, where there is no status to go by.
    "invalid_field": errors.InvalidRequestError,
    "invalid_image": errors.InvalidRequestError,
    "fenced": errors.UnavailableError,
    "moved": errors.ConflictError,
    "no_capacity": errors.UnavailableError,
    "node_unavailable": errors.UnavailableError,
    "not_found": errors.NotFoundError,
    "standby": errors.UnavailableError,
}
_BY_STATUS: dict[int | None, type[errors.ApiError]] = {
    400: errors.InvalidRequestError,
    401: errors.UnauthorizedError,
    403: errors.ForbiddenError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    429: errors.RateLimitedError,
    503: errors.UnavailableError,
}


class Headers(Protocol):
    def get(self, name: str, /) -> Any: ...


def decode(text: bytes | str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        message = f"the answer is not one of Glac's ({text[:80]!r}); check the server's URL"
        raise errors.BadAnswerError(message)
    return value


def api_error(fields: dict[str, Any], status: int | None = None) -> errors.ApiError:
    code = str(fields.get("code", "unknown"))
    kind = _BY_CODE.get(code) or _BY_STATUS.get(status, errors.ApiError)
    error = kind(str(fields.get("message", code)), code)
    error.retryable, error.field = fields.get("retryable") is True, fields.get("field")
    error.status = status
    return error


def refusal(status: int, headers: Headers, body: bytes) -> errors.GlacError:
    """The error for an answer that is not a success."""
    error: errors.GlacError
    try:
        fields = decode(body).get("error")
    except errors.BadAnswerError:
        fields = None
    if isinstance(fields, dict) and "code" in fields:
        error = api_error(fields, status)
    elif status in (502, 503, 504):
        # A reverse proxy says this while the server behind it restarts.
        error = broken(f"a proxy answered {status}")
    else:
        error = errors.BadAnswerError(
            f"the answer (HTTP {status}) is not one of Glac's; check the server's URL"
        )
    error.status, error.request_id = status, headers.get("X-Request-Id")
    if (seconds := headers.get("Retry-After") or "").isdecimal():
        error.retry_after = float(seconds)
    return error


def broken(cause: object) -> errors.BrokenConnectionError:
    return errors.BrokenConnectionError(f"the connection to the server broke: {_describe(cause)}")


def unreachable(url: str, cause: object) -> errors.UnreachableError:
    return errors.UnreachableError(
        f"cannot reach the server at {url} ({_describe(cause)}); "
        "start it with `glac serve`, or set GLAC_API_URL"
    )


@contextmanager
def translated(url: str) -> Iterator[None]:
    """Turns the HTTP library's errors into ours, by whether the call can have been sent."""
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        raise unreachable(url, error) from error
    except httpx.RequestError as error:
        raise broken(error) from error


def _describe(cause: object) -> str:
    return str(cause) or type(cause).__name__
