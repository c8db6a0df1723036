"""Decay and dormancy, and the recalls that undo them, which are counted from the audit."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from datetime import datetime

from mnemolog.language.indexing import index_terms
from mnemolog.language.terms import terms
from mnemolog.memory.commands.usage import Decay, RecordUse
from mnemolog.memory.upkeep.aging import RESOLUTION, aged, next_aging, shortest_period
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import BrokenSeal
from mnemolog.sinks.commands import SubjectErased
from mnemolog.sinks.postgres.reads import open_seen
from mnemolog.sinks.postgres.upkeep_plans import RecallRow, note_recalls
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.upkeep.run import Steps, UpkeepRun, earliest

# A recall fills its places with whatever there is. Past these, only a keyword shows that it found something.
_BEST_PLACES = 3


def count_use(stores: Stores, recalls: Sequence[RecallRow]) -> Steps:
    by_subject: defaultdict[str, list[RecallRow]] = defaultdict(list)
    for recall in recalls:
        by_subject[recall.subject].append(recall)
    for id, own in by_subject.items():
        if subject := stores.keyring.subjects.by_id(id):
            try:
                yield from _count(UpkeepRun(stores, subject), own)
            except (SubjectErased, BrokenSeal):
                continue  # `mnemolog verify` reports a broken row; it must not stop the count for others
        yield
    with stores.database.connection() as connection:
        note_recalls(connection, recalls[-1].time)


def _count(run: UpkeepRun, recalls: Sequence[RecallRow]) -> Steps:
    period = shortest_period(run.policy)
    if period is None:
        return
    seen = [open_seen(run.subject, recall.id, recall.sealed) for recall in recalls]
    # A memory's use is written down once in a while, not at every recall.
    before = run.now - period * RESOLUTION
    found = run.memories.by_ids((id for each in seen for id, _ in each.versions), untouched_since=before)
    unused = {record.id: record for record in found if record.last_used <= before}
    used: dict[str, Record] = {}
    for each in seen if unused else ():
        asked = set(terms(each.request.get("query") or ""))
        for place, (id, _) in enumerate(each.versions):
            if (record := unused.get(id)) and (
                (place < _BEST_PLACES and record.forgetting != "dormant")
                or not asked.isdisjoint(index_terms(record))
            ):
                used[id] = record
    for step, dormant in (("woken", True), ("used", False)):
        chosen = [id for id, record in used.items() if (record.forgetting == "dormant") == dormant]
        yield from run.send_all(step, chosen, lambda ids: RecordUse(memory_ids=ids))


def age_all(run: UpkeepRun) -> Generator[None, None, datetime | None]:
    """Returns when a memory is next due to age."""
    now, policy, coming = run.now, run.policy, None
    for page in run.memories.pages("active", "superseded"):
        yield from age(run, page)
        coming = earliest(coming, *(next_aging(record, policy, now) for record in page))
        yield
    period = shortest_period(policy)
    return max(coming, now + period * RESOLUTION) if coming and period else None


def age(run: UpkeepRun, records: Iterable[Record]) -> Steps:
    now, steps = run.now, dict[str, list[str]]()
    for record in records:
        after = aged(record, run.policy, now)
        if after is not record and record.status_at(now) != "expired":
            if after.forgetting != record.forgetting:
                step = "dormant" if after.forgetting else "woken"
            else:
                step = "decayed" if after.importance < record.importance else "renewed"
            steps.setdefault(step, []).append(record.id)
    for step, chosen in steps.items():
        yield from run.send_all(step, chosen, lambda ids: Decay(memory_ids=ids))
