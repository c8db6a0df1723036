"""The errors that callers meet. Each is named for the caller's next move, and none repeats a user's text."""

import traceback
from pathlib import Path
from typing import ClassVar


class MnemologError(Exception):
    """The base of all errors. `code` ends the `type` of the HTTP problem document."""

    code: ClassVar[str] = "error"
    http_status: ClassVar[int] = 500


class InvalidRequest(MnemologError, ValueError):
    """Correct the input that the message names; a retry will not help."""

    code = "invalid-request"
    http_status = 422


class RequestTooLarge(InvalidRequest):
    """Send less at a time."""

    code = "request-too-large"
    http_status = 413


class NotAuthenticated(MnemologError):
    """Give a valid API key."""

    code = "not-authenticated"
    http_status = 401
    # For a revoked key, by partition: its producers' records before these offsets still count.
    revoked_offsets: dict[int, int] | None = None


class NotPermitted(MnemologError):
    """Use a key whose role allows this."""

    code = "not-permitted"
    http_status = 403


class NotFound(MnemologError):
    """It does not exist, or this key may not see it."""

    code = "not-found"
    http_status = 404


class NotYetApproved(NotFound):
    """A write would put it there, but waits for a review. Read again after that."""

    code = "not-yet-approved"


class VersionConflict(MnemologError):
    """Read the memory again, then retry with its current version."""

    code = "version-conflict"
    http_status = 412


class RateLimited(MnemologError):
    """Wait `retry_after` seconds, then retry."""

    code = "rate-limited"
    http_status = 429

    def __init__(self, message: str, retry_after: float = 1.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ServiceUnavailable(MnemologError):
    """A server is unavailable or too slow. Retry later: resending an event is harmless."""

    code = "service-unavailable"
    http_status = 503


class HeldForReview(MnemologError):
    """A write did not take effect, since the guard holds it. Approve it in the review queue."""

    code = "held-for-review"


class BufferFull(MnemologError):
    """The producer did not take the event. Call `flush()`, or emit more slowly."""

    code = "buffer-full"


class SetupRequired(MnemologError):
    """An operator must change a setting or run the command that the message names."""

    code = "setup-required"
    http_status = 503


def describe_failure(error: BaseException) -> str:
    """Our own errors hold no user text. Another's message might, so it is left out."""
    if isinstance(error, MnemologError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__} at {places}"
