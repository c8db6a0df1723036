"""Expires memories whose lifetime has ended or that exceed a quota or budget, and later deletes them."""

import heapq
from collections import defaultdict
from collections.abc import Generator, Sequence
from datetime import date, datetime, time, timedelta

from mnemolog.memory.commands.expire import DeleteExpired, Expire
from mnemolog.memory.commands.overviews import Fold
from mnemolog.memory.upkeep.aging import worth
from mnemolog.memory.upkeep.derived import audience, derived_key, digest_of
from mnemolog.schemas.record import DIGEST, FINDING, OVERVIEW, Record
from mnemolog.sinks.postgres.upkeep import ChangedMemory
from mnemolog.stream_processors.upkeep.lifetimes import apply_lifetimes
from mnemolog.stream_processors.upkeep.run import COMMAND_SIZE, Steps, UpkeepRun

SWEEP_SIZE = 5_000
# A sweep reads all of a subject's rows, so a large subject is swept less often. Reads never wait for one.
_PAUSE_PER_MEMORY = timedelta(milliseconds=2)
_RETRY = timedelta(seconds=10)

# A user at the quota is taken this share below it, so that not every write needs a ranking of all.
_SLACK = 0.02


def sweep(run: UpkeepRun, size: int) -> Generator[None, None, datetime | None]:
    """Returns when the next is due. `size` is how many memories the subject has had."""
    now = run.now
    ending = run.memories.ending(timedelta(seconds=run.policy.delete_after), SWEEP_SIZE + 1)
    due = [each for each in ending[:SWEEP_SIZE] if each.at <= now]
    # Against today's policy first, so that nothing ends by a limit that has been lifted.
    yield from apply_lifetimes(run, run.memories.by_ids(each.id for each in due))
    expiring, going = [each.id for each in due if not each.goes], [each.id for each in due if each.goes]
    yield from run.send_all("expired", expiring, lambda ids: Expire(memory_ids=ids, cause="lifetime"))
    yield from run.send_all("deleted", going, lambda ids: DeleteExpired(memory_ids=ids))
    if not run.touched.issuperset(each.id for each in due):
        return now + _RETRY  # Ingest decides by its own clock, which may be behind.
    if len(ending) == len(due):
        return None
    rest = timedelta() if len(due) == SWEEP_SIZE else size * _PAUSE_PER_MEMORY
    return max(ending[len(due)].at, now + rest)


def keep_to_quota(run: UpkeepRun) -> Steps:
    """Anchors are kept until deleted, quota or not. The tenant's own memories have no quota."""
    quota, now = run.policy.costs.quota, run.now
    if quota is None or run.subject.user_id is None or (count := run.memories.count_active(now)) <= quota:
        return
    excess = min(count - quota + int(quota * _SLACK), SWEEP_SIZE)
    least: list[tuple[tuple[bool, float, int], str]] = []
    for page in run.memories.pages("active"):
        ranked = [(worth(record, now), record.id) for record in page if _counts(record, now)]
        least = heapq.nsmallest(excess, least + ranked)
        yield
    chosen = [id for _, id in least]
    yield from run.send_all("quota", chosen, lambda ids: Expire(memory_ids=ids, cause="quota"))


def keep_to_budget(run: UpkeepRun, fresh: Sequence[ChangedMemory]) -> Steps:
    """A turn counts for the day on which it was said, so an import of old chats is not one day's talk."""
    budget, zone = run.policy.costs.daily_turns, run.zone
    if budget is None or run.subject.user_id is None:
        return
    days: defaultdict[date, list[str]] = defaultdict(list)
    for row in fresh:
        if row.is_turn and row.kind == "episodic" and row.status == "active":
            days[row.time.astimezone(zone).date()].append(row.id)
    for day, ids in days.items():
        start = datetime.combine(day, time(), zone)
        over = run.memories.past_budget(start, start + timedelta(days=1), budget)
        groups: defaultdict[object, list[Record]] = defaultdict(list)
        for turn in run.memories.by_ids(id for id in ids if id in over):
            if turn.type == "message" and turn.forgetting is None:
                groups[audience(turn), turn.agent_id, turn.session_id].append(turn)
        for turns in groups.values():
            yield from _fold(run, day, sorted(turns, key=lambda turn: turn.number))
        yield


def _fold(run: UpkeepRun, day: date, turns: Sequence[Record]) -> Steps:
    """A digest has one session and one writer, so that erasing either finds it when its turns are gone."""
    first = turns[0]
    key = derived_key(DIGEST, first, day.isoformat(), digest_of(first.agent_id, first.session_id)[:12])
    for start in range(0, len(turns), COMMAND_SIZE):
        ids = tuple(turn.id for turn in turns[start : start + COMMAND_SIZE])
        current = run.memories.by_key(first.scope, key)
        command = Fold(key=key, current_id=current.id if current else None, day=day.isoformat(), turns=ids)
        yield from run.send("budget", command, len(ids))


def _counts(record: Record, now: datetime) -> bool:
    return (
        record.status_at(now) == "active"
        and record.intent not in (OVERVIEW, FINDING)
        and record.type != "entity_anchor"
    )
