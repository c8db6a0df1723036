"""The quota and the daily budget. The third cost control, dormancy, is a matter of aging."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from mnemolog.memory.commands.expire import Expire
from mnemolog.memory.commands.overviews import Fold
from mnemolog.memory.upkeep.aging import worth
from mnemolog.memory.upkeep.derived import audience, derived_key, digest_of
from mnemolog.schemas.record import DIGEST, OVERVIEW, Record
from mnemolog.sinks.postgres.upkeep import Changed
from mnemolog.stream_processors.upkeep.sweep import SWEEP_SIZE
from mnemolog.stream_processors.upkeep.visit import COMMAND_SIZE, Steps, Visit

# A user at the quota is taken this share below it, so that not every write needs a ranking of all.
_SLACK = 0.02


def zone_of(visit: Visit) -> tzinfo:
    name = visit.whole_policy.perception.timezone
    return ZoneInfo(name) if name else UTC


def keep_to_quota(visit: Visit) -> Steps:
    """Anchors are kept until deleted, quota or not. The tenant's own memories have no quota."""
    quota, now = visit.policy.costs.quota, visit.now
    if quota is None or visit.subject.user_id is None or (count := visit.holdings.count_active(now)) <= quota:
        return
    excess = min(count - quota + int(quota * _SLACK), SWEEP_SIZE)
    least: list[tuple[tuple[bool, float, int], str]] = []
    for page in visit.holdings.pages("active"):
        ranked = [(worth(record, now), record.id) for record in page if _counts(record, now)]
        least = heapq.nsmallest(excess, least + ranked)
        yield
    chosen = [id for _, id in least]
    yield from visit.send_all("quota", chosen, lambda ids: Expire(memory_ids=ids, cause="quota"))


def keep_to_budget(visit: Visit, fresh: Sequence[Changed]) -> Steps:
    """A turn counts for the day on which it was said, so an import of old chats is not one day's talk."""
    budget, zone = visit.policy.costs.daily_turns, zone_of(visit)
    if budget is None or visit.subject.user_id is None:
        return
    days: defaultdict[date, list[str]] = defaultdict(list)
    for row in fresh:
        if row.is_turn and row.kind == "episodic" and row.status == "active":
            days[row.time.astimezone(zone).date()].append(row.id)
    for day, ids in days.items():
        start = datetime.combine(day, time(), zone)
        over = visit.holdings.past_budget(start, start + timedelta(days=1), budget)
        groups: defaultdict[object, list[Record]] = defaultdict(list)
        for turn in visit.holdings.by_ids(id for id in ids if id in over):
            if turn.type == "message" and turn.forgetting is None:
                groups[audience(turn), turn.agent_id, turn.session_id].append(turn)
        for turns in groups.values():
            yield from _fold(visit, day, sorted(turns, key=lambda turn: turn.number))
        yield


def _fold(visit: Visit, day: date, turns: Sequence[Record]) -> Steps:
    """A digest has one session and one writer, so that erasing either finds it when its turns are gone."""
    first = turns[0]
    key = derived_key(DIGEST, first, day.isoformat(), digest_of(first.agent_id, first.session_id)[:12])
    for start in range(0, len(turns), COMMAND_SIZE):
        ids = tuple(turn.id for turn in turns[start : start + COMMAND_SIZE])
        current = visit.holdings.by_key(first.scope, key)
        command = Fold(key=key, current_id=current.id if current else None, day=day.isoformat(), turns=ids)
        yield from visit.send("budget", command, len(ids))


def _counts(record: Record, now: datetime) -> bool:
    return record.status_at(now) == "active" and record.intent != OVERVIEW and record.type != "entity_anchor"
