"""When a memory expires: never, unless its writer or the tenant's policy sets a limit.

The earliest limit counts. A record stores only its writer's limits, and `expires_at`, which upkeep works out
again when the policy changes.
"""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from mnemolog.schemas.policy import Policy
from mnemolog.schemas.policy.perception import DAY, Lifetime, PerceptionPolicy
from mnemolog.schemas.record import Record

# The types that an event has when it is nothing in particular.
_PLAIN_TYPES = ("message", "cross_turn_reference")
# What the first release stamped on a record whose writer and tenant had set nothing.
_STAMPED_WORKING, _STAMPED_LASTING = 7 * DAY, 730 * DAY


def with_expiry(record: Record, policy: Policy) -> Record:
    start = life_start(record)
    limits = [writers_ttl(record), *_policy_limits(record, policy.perception)]
    ends = [start + timedelta(seconds=limit) for limit in limits if isinstance(limit, int | float)]
    if record.valid_until is not None:
        ends.append(record.valid_until)
    if record.mark is not None and record.mark[0] == "budget":
        ends.append(max(start, record.mark[1]) + timedelta(seconds=policy.upkeep.costs.brief_ttl))
    end = min(ends, default=None)
    return record if end == record.expires_at else replace(record, expires_at=end)


def renewed(record: Record, policy: Policy, now: datetime) -> Record:
    """Its lifetime starts again."""
    return with_expiry(replace(record, renewed_at=now), policy)


def with_longer_life(record: Record, repeat: Record) -> Record:
    """For a memory that is said again, whose life then starts anew. A repeat never shortens it."""
    if repeat.ttl is None and repeat.valid_until is None:
        return replace(record, ttl=None, stamped_ttl=None)

    def end(one: Record) -> float:
        ttl = life_start(repeat).timestamp() + (writers_ttl(one) or float("inf"))
        return min(ttl, one.valid_until.timestamp()) if one.valid_until else ttl

    if end(repeat) <= end(record):
        return record
    return replace(record, ttl=repeat.ttl, stamped_ttl=None, valid_until=repeat.valid_until)


def lifetime_of(record: Record) -> dict[str, Any]:
    """The fields by which another record expires together with this one."""
    return {
        "ttl": writers_ttl(record),
        "stamped_ttl": None,
        "valid_until": record.valid_until,
        "renewed_at": life_start(record),
        "expires_at": record.expires_at,
    }


def life_start(record: Record) -> datetime:
    if record.renewed_at is not None:
        return record.renewed_at
    cut_short = record.status == "expired" and record.forgetting != "lifetime"
    if record.stamped_ttl and record.expires_at and record.expires_at != record.valid_until and not cut_short:
        return record.expires_at - timedelta(seconds=record.stamped_ttl)
    stored = record.created_at if record.key is None else record.updated_at
    return max(stored, record.reinforced_at or stored)


def writers_ttl(record: Record) -> float | None:
    """For a stamped record this is a guess, until upkeep has read the writer's event."""
    defaults = (_STAMPED_WORKING, DAY) if record.kind == "working" else (_STAMPED_LASTING,)
    if record.stamped_ttl is None or record.stamped_ttl in defaults or record.forgetting == "budget":
        return record.ttl
    return record.stamped_ttl


def shortest_limit(policy: PerceptionPolicy) -> timedelta | None:
    """No memory that is younger expires by this policy."""
    limits = [*policy.lifetimes.model_dump().values(), *(each.ttl for each in policy.types.values())]
    limits.append(DAY if policy.plain_turns == "day" else None)
    return min((timedelta(seconds=each) for each in limits if isinstance(each, int | float)), default=None)


def _policy_limits(record: Record, policy: PerceptionPolicy) -> list[Lifetime]:
    is_turn = record.key is None and not record.origins
    treatment = policy.types.get(record.type) if is_turn or record.type not in _PLAIN_TYPES else None
    limits: list[Lifetime] = []
    if treatment is not None and treatment.ttl is not None:
        limits.append(treatment.ttl)
    else:
        limits.append(getattr(policy.lifetimes, record.kind))
        # "Order 5821 is late, and I am furious" is `semantic` for the order's sake, and still a transcript.
        # So is a proposal that quotes a turn, until a reviewer makes it a fact.
        is_talk = record.type not in _PLAIN_TYPES or (record.hold is not None and record.fact is None)
        if record.key is None and record.kind == "semantic" and is_talk and "kind" not in record.stated:
            limits.append(policy.lifetimes.episodic)
        if _is_alert(record):
            limits.append(DAY)
    is_managed = bool(record.stated or record.ttl or record.valid_until)
    if policy.plain_turns == "day" and is_turn and record.rule == "turn" and not is_managed:
        limits.append(DAY)
    return limits


def _is_alert(record: Record) -> bool:
    """The notice of a spike, whose reading stays under its key; or one that a writer sent as no more."""
    is_notice = record.type == "value_spike" and record.kind == "working" and record.key is None
    return is_notice and record.ttl is None and (bool(record.origins) or record.rule == "stated")
