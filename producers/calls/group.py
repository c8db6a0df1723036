"""What every group of calls may rely on: the client's options, and what fail-open mode passes over."""

import logging
import math

from mnemolog.producers.cache import ReplyCache
from mnemolog.schemas.errors import (
    InvalidRequest,
    MnemologError,
    RateLimited,
    ServiceUnavailable,
    SetupRequired,
)

log = logging.getLogger("mnemolog")

# Faults of the service. A caller's own mistake, a bad key included, is raised in every mode.
OUTAGES = (ServiceUnavailable, RateLimited, SetupRequired)
# The status of an event that the service did not acknowledge. It may have arrived; a resend is harmless.
UNCONFIRMED = "unconfirmed"


class Group:
    def __init__(self, timeout: float, retries: int, fail_open: bool, cache: int) -> None:
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise InvalidRequest("timeout: must be a number of seconds above 0")
        if retries < 0 or cache < 0:
            raise InvalidRequest("retries and cache must not be negative")
        self.timeout = timeout
        self.retries = retries
        self.fail_open = fail_open
        self._cache = ReplyCache(1024 if cache is True else cache)

    @property
    def _patience(self) -> float:
        """How long the service may wait, so that its "not decided yet" arrives before the time-out."""
        return min(self.timeout * 0.8, 60.0)

    def _go_on(self, error: MnemologError, doing: str) -> None:
        """Raise an outage or, in fail-open mode, log it."""
        if not self.fail_open:
            raise error
        log.warning("mnemolog: going on without %s: %s", doing, error)
