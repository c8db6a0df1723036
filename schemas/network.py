"""What every client of a server shares: how long to wait before a retry, and when no proxy applies."""

import ipaddress
import math
import random
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit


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
