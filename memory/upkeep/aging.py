"""What time without use does to a memory. The result depends on that time alone, not on earlier steps."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from mnemolog.schemas.policy.upkeep import UpkeepPolicy
from mnemolog.schemas.record import FINDING, OVERVIEW, Record

# Each step is a change in the log, so there are few: four, by default, from full importance to the floor.
STEPS_A_HALF_LIFE = 2
# Aging, and use, are recorded to this share of the shortest period.
RESOLUTION = 0.05


def shortest_period(policy: UpkeepPolicy) -> timedelta | None:
    """The least time without use that changes a memory. None if none does."""
    periods = (_step(policy), policy.costs.dormant_after)
    return min((timedelta(seconds=period) for period in periods if period), default=None)


def aged(record: Record, policy: UpkeepPolicy, now: datetime) -> Record:
    """The record as it should be now. A use, or a milder policy, undoes decay and dormancy."""
    if not _ages(record):
        return record
    unused = max((now - record.last_used).total_seconds(), 0.0)
    full = record.full_importance
    importance = _importance(full, policy, unused) if record.status == "active" else record.importance
    mark, limit = record.mark, policy.costs.dormant_after
    if limit is not None and unused >= limit:
        mark = mark if record.forgetting else ("dormant", now)
    elif record.forgetting == "dormant":
        mark = None
    if importance == record.importance and mark == record.mark:
        return record
    faded = None if importance == full else (full, importance)
    return replace(record, importance=importance, faded=faded, mark=mark)


def next_aging(record: Record, policy: UpkeepPolicy, now: datetime) -> datetime | None:
    """When `aged` next changes a record that stays unused."""
    if not _ages(record):
        return None
    unused = max((now - record.last_used).total_seconds(), 0.0)
    coming, step, limit = [], _step(policy), policy.costs.dormant_after
    if step and record.status == "active" and _share(policy, unused) > max(policy.decay.floor, 1e-3):
        coming.append((unused // step + 1) * step)
    if limit is not None and unused < limit:
        coming.append(limit)
    return record.last_used + timedelta(seconds=min(coming)) if coming else None


def worth(record: Record, now: datetime) -> tuple[bool, float, int]:
    """The order in which a quota takes memories, least first: what is outdated, then by weight and use."""
    weeks_unused = max((now - record.last_used) / timedelta(weeks=1), 0.0)
    weight = record.full_importance * record.confidence * (1 + min(record.reinforcements, 10) / 5)
    if record.key is not None or record.kind == "semantic":
        weight *= 2
    return record.expires_at is None, round(weight / (1 + weeks_unused / 4), 3), record.number


def _ages(record: Record) -> bool:
    return (
        record.status in ("active", "superseded")
        and record.kind != "working"
        and record.intent not in (OVERVIEW, FINDING)
    )


def _step(policy: UpkeepPolicy) -> float | None:
    return policy.decay.half_life and policy.decay.half_life / STEPS_A_HALF_LIFE


def _share(policy: UpkeepPolicy, unused: float) -> float:
    step = _step(policy)
    return 0.5 ** (unused // step / STEPS_A_HALF_LIFE) if step else 1.0


def _importance(full: float, policy: UpkeepPolicy, unused: float) -> float:
    share = max(_share(policy, unused), policy.decay.floor)
    return full if share == 1 else round(full * share, 4)
