"""When to send a call again."""

import random
import time
from collections.abc import Callable

from .errors import ApiError, BrokenConnectionError, GlacError, UnreachableError

FIRST_DELAY = 0.025
LONGEST_DELAY = 1.0

HEALTHY = 15.0
"""An attempt that lasted this long was working, so its failure begins a new outage."""

# The caller's own generator may be seeded, and must not be drawn from.
_jitter = random.SystemRandom()


class Retry:
    """The attempts at one call, or at one stream."""

    def __init__(
        self,
        *,
        repeatable: bool,
        patience: float,
        server_seen: bool,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.breaks = 0
        """How many attempts have broken."""
        self.perhaps_done = False
        """Whether an attempt may have been carried out, although it failed."""
        self._repeatable = repeatable
        self._patience = patience
        # A server that has never answered is more likely absent than restarting.
        self._server_seen = server_seen
        self._clock = clock
        self._attempt_began = clock()
        self._outage_began: float | None = None
        self._delay = FIRST_DELAY

    def progressed(self) -> None:
        """Notes that a stream has moved on, which ends the outage."""
        self._server_seen, self._outage_began, self._delay = True, None, FIRST_DELAY

    def delay_after(self, error: GlacError) -> float:
        """The seconds to wait before the next attempt. Raises `error` if there is to be none."""
        broken = isinstance(error, BrokenConnectionError)
        # A host may be lost in the middle of a call.
        in_doubt = broken or error.code == "node_unavailable"
        # With `moved`, it came to a host that the sandbox has left, which did nothing with it.
        refused = isinstance(error, ApiError) and (error.retryable or error.code == "moved")
        absent = isinstance(error, UnreachableError) and self._server_seen
        if not (self._repeatable if in_doubt else refused or absent):
            raise error
        now = self._clock()
        self._server_seen = True
        self.breaks += broken
        self.perhaps_done |= in_doubt
        if broken and now - self._attempt_began >= HEALTHY:
            self.progressed()
        if self._outage_began is None:
            self._outage_began = now
        # Clients that failed together should not all come back together.
        delay = (error.retry_after or 0) + self._delay * _jitter.uniform(0.5, 1)
        if now - self._outage_began + delay > self._patience:
            raise error
        self._delay = min(LONGEST_DELAY, self._delay * 2)
        self._attempt_began = now + delay
        return delay
