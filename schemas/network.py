"""What every client of a server shares: how long to wait before a retry, when no proxy applies, and
whether a user's text may still be sent.
"""

import ipaddress
import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

_send_check: ContextVar[Callable[[], None] | None] = ContextVar("send_check", default=None)


def backoff(failures: int, first: float = 0.1, most: float = 2.0) -> float:
    """The seconds to wait after `failures` in a row, counted from 1.

    It doubles with each failure. The jitter keeps many clients from coming back at once.
    """
    return min(first * 2.0 ** min(failures - 1, 30), most) * random.uniform(0.5, 1.0)


def retry_after(header: str | None) -> float | None:
    """The seconds that a `Retry-After` header asks for. It holds a number or a date."""
    try:
        seconds = float(header or "")
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(header or "") - datetime.now(UTC)).total_seconds()
        except (ValueError, TypeError):
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None


def is_loopback(url: str) -> bool:
    """Whether a URL names this machine, which a proxy cannot reach."""
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@contextmanager
def before_each_send(check: Callable[[], None]) -> Iterator[None]:
    """Inside the block, on this thread, `check` may stop a request to a remote model by raising."""
    token = _send_check.set(check)
    try:
        yield
    finally:
        _send_check.reset(token)


def check_may_send() -> None:
    """A model's client calls it before every request, also before a retry."""
    if check := _send_check.get():
        check()
