"""What all calls share: the client's options, its cache, and the faults that fail-open mode tolerates."""

import contextlib
import logging
import math
from collections import OrderedDict

from mnemolog.producers.http.plan import Reply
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


class ReplyCache:
    """Memories by id. The service confirms each use by its ETag, so nothing stale or erased is ever given.

    It drops the least recently used. Threads need no lock: a race costs one full answer at most.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._replies: OrderedDict[str, Reply] = OrderedDict()

    def take(self, id: str) -> Reply | None:
        """Removes the entry, so that a memory which the service no longer shows is not kept."""
        return self._replies.pop(id, None)

    def keep(self, id: str, reply: Reply) -> None:
        if self._size and "etag" in reply.headers:
            self._replies[id] = reply
            with contextlib.suppress(KeyError):
                while len(self._replies) > self._size:
                    self._replies.popitem(last=False)

    def clear(self) -> None:
        self._replies.clear()


class ClientBase:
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
    def _service_wait(self) -> float:
        """How long the service may wait, so that its "not decided yet" arrives before the time-out."""
        return min(self.timeout * 0.8, 60.0)

    def _tolerate(self, error: MnemologError, doing: str) -> None:
        """Raise an outage or, in fail-open mode, log it."""
        if not self.fail_open:
            raise error
        log.warning("mnemolog: going on without %s: %s", doing, error)
