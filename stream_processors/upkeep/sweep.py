"""What the passing of time does: expiry, deletion from the archive, decay and dormancy."""

from collections.abc import Generator, Iterable
from datetime import datetime, timedelta

from mnemolog.memory.commands.expire import Age, Discard, Expire
from mnemolog.memory.upkeep.aging import RESOLUTION, aged, next_aging, shortest_period
from mnemolog.schemas.record import Record
from mnemolog.stream_processors.upkeep.visit import Steps, Visit, earliest

SWEEP_SIZE = 5_000
# A sweep reads all of a subject's rows, so a large subject is swept less often. Reads never wait for one.
_REST_A_MEMORY = timedelta(milliseconds=2)


def sweep(visit: Visit, size: int) -> Generator[None, None, datetime | None]:
    """Returns when the next is due. `size` is how many memories the subject has had."""
    now = visit.now
    ending = visit.holdings.ending(timedelta(seconds=visit.policy.delete_after), SWEEP_SIZE + 1)
    due = [each for each in ending[:SWEEP_SIZE] if each.at <= now]
    expiring, going = [each.id for each in due if not each.goes], [each.id for each in due if each.goes]
    yield from visit.send_all("expired", expiring, lambda ids: Expire(memory_ids=ids, cause="lifetime"))
    yield from visit.send_all("deleted", going, lambda ids: Discard(memory_ids=ids))
    if len(ending) == len(due):
        return None
    rest = timedelta() if len(due) == SWEEP_SIZE else size * _REST_A_MEMORY
    return max(ending[len(due)].at, now + rest)


def age_all(visit: Visit) -> Generator[None, None, datetime | None]:
    """Returns when a memory is next due to age."""
    now, policy, coming = visit.now, visit.policy, None
    for page in visit.holdings.pages("active", "superseded"):
        yield from age(visit, page)
        coming = earliest(coming, *(next_aging(record, policy, now) for record in page))
        yield
    period = shortest_period(policy)
    return max(coming, now + period * RESOLUTION) if coming and period else None


def age(visit: Visit, records: Iterable[Record]) -> Steps:
    now, steps = visit.now, dict[str, list[str]]()
    for record in records:
        after = aged(record, visit.policy, now)
        if after is not record and record.status_at(now) != "expired":
            if after.forgetting != record.forgetting:
                step = "dormant" if after.forgetting else "woken"
            else:
                step = "decayed" if after.importance < record.importance else "renewed"
            steps.setdefault(step, []).append(record.id)
    for step, chosen in steps.items():
        yield from visit.send_all(step, chosen, lambda ids: Age(memory_ids=ids))
