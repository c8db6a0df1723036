"""Numbers under one key: their hourly summaries, and which of them stand out."""

from datetime import UTC, datetime
from fnmatch import fnmatchcase
from math import sqrt
from typing import Any, TypeGuard

from mnemolog.schemas.policy.perception import PerceptionPolicy

RECENT_READINGS = 20
HOURS_KEPT = 48
MIN_BASELINE = 3
# A steady key has almost no deviation. A spike must also differ by this share of the mean,
# and by more while the baseline is short.
MIN_SHARE, MIN_SHARE_EARLY, SETTLED_BASELINE = 0.05, 0.2, 8
# Beyond this, squares overflow.
MAX_MAGNITUDE = 1e150

Readings = dict[str, Any]


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < MAX_MAGNITUDE


def with_reading(readings: Readings | None, value: float, time: datetime, *, late: bool = False) -> Readings:
    """A late reading counts in its hour, and not among the recent ones."""
    recent: list[float] = readings["recent"] if readings else []
    hours: dict[str, Readings] = dict(readings["hourly"]) if readings else {}
    hour = time.astimezone(UTC).isoformat()[:13] + ":00:00Z"
    past = hours.get(hour, {"count": 0, "min": value, "mean": 0.0, "max": value})
    count = past["count"] + 1
    hours[hour] = {
        "count": count,
        "min": min(past["min"], value),
        "mean": past["mean"] + (value - past["mean"]) / count,
        "max": max(past["max"], value),
    }
    return {
        "recent": recent if late else [*recent, value][-RECENT_READINGS:],
        "hourly": dict(sorted(hours.items())[-HOURS_KEPT:]),
    }


def spike_rule(key: str, value: float, readings: Readings | None, policy: PerceptionPolicy) -> str | None:
    """The rule by which this reading is a spike, if it is one."""
    for limit in policy.limits:
        below = limit.min is not None and value < limit.min
        above = limit.max is not None and value > limit.max
        if (below or above) and fnmatchcase(key, limit.key.replace("[", "[[]").replace("?", "[?]")):
            return "spike.limit"
    recent: list[float] = readings["recent"] if readings else []
    if len(recent) < MIN_BASELINE:
        return None
    mean = sum(recent) / len(recent)
    deviation = sqrt(sum((past - mean) ** 2 for past in recent) / (len(recent) - 1))
    share = MIN_SHARE if len(recent) >= SETTLED_BASELINE else MIN_SHARE_EARLY
    if abs(value - mean) > max(policy.spike_deviations * deviation, share * abs(mean)):
        return "spike.deviation"
    return None
