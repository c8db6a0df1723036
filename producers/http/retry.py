"""When a request is tried again, and which error its answer stands for. No I/O."""

import time

import orjson

from mnemolog.producers.http.plan import Reply
from mnemolog.schemas import errors
from mnemolog.schemas.errors import MnemologError, RateLimited, ServiceUnavailable
from mnemolog.schemas.network import backoff, retry_after

_KNOWN = [
    kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, MnemologError)
]
_BY_CODE = {kind.code: kind for kind in _KNOWN if kind is not MnemologError}
# Of two errors with one status, the first is the more general.
_BY_STATUS = {kind.http_status: kind for kind in reversed(_KNOWN) if kind.http_status < 500}
_BY_STATUS |= {400: errors.InvalidRequest, 408: ServiceUnavailable}


class NeverSent(ServiceUnavailable):
    """No connection was made, so any request may be tried again."""


def error_of(reply: Reply) -> MnemologError | None:
    if 200 <= reply.status < 300 or reply.status == 304:
        return None
    offsets = None
    try:
        problem = orjson.loads(reply.content)
        offsets = {int(partition): int(end) for partition, end in problem.get("revoked_offsets", {}).items()}
        code, detail = problem["type"], str(problem.get("detail") or problem.get("title") or problem["type"])
        kind = _BY_CODE.get(code.replace(":", "/").replace("#", "/").rpartition("/")[2])
    except (ValueError, KeyError, TypeError, AttributeError):
        # A proxy's page may quote the request, so it stays out of the message.
        kind, detail = None, f"HTTP {reply.status}, with no problem document: check the service's URL"
        if reply.status == 404:
            # Not NotFound, which callers read as "there is no such memory".
            kind = errors.SetupRequired
    if kind is None:
        kind = ServiceUnavailable if reply.status >= 500 else _BY_STATUS.get(reply.status, MnemologError)
    if kind is RateLimited:
        asked = retry_after(reply.headers.get("retry-after"))
        return RateLimited(detail, 1.0 if asked is None else asked)
    error = kind(detail)
    if isinstance(error, errors.NotAuthenticated):
        error.revoked_offsets = offsets
    return error


class Attempts:
    """The tries of one request, which share one deadline."""

    def __init__(self, timeout: float, retries: int, repeatable: bool) -> None:
        self.deadline = time.monotonic() + timeout
        self._retries = retries
        self._repeatable = repeatable
        self._failures = 0

    def pause_after(self, answer: Reply | MnemologError) -> float | None:
        """None if `answer` is good, else the seconds until the next try. Raises if there is to be none."""
        error = error_of(answer) if isinstance(answer, Reply) else answer
        if error is None:
            return None
        self._failures += 1
        had_no_effect = isinstance(error, NeverSent | RateLimited)
        safe = had_no_effect or (self._repeatable and isinstance(error, ServiceUnavailable))
        asked = retry_after(answer.headers.get("retry-after")) if isinstance(answer, Reply) else None
        pause = max(backoff(self._failures), asked or 0.0)
        if not safe or self._failures > self._retries or time.monotonic() + pause >= self.deadline:
            raise ServiceUnavailable(str(error)) if isinstance(error, NeverSent) else error
        return pause
