"""Counts recalls as use, from the audit's record of them, so that a recall itself never writes a memory."""

from collections import defaultdict
from collections.abc import Sequence

from mnemolog.language.indexing import index_terms
from mnemolog.language.terms import terms
from mnemolog.memory.commands.expire import Use
from mnemolog.memory.upkeep.aging import RESOLUTION, shortest_period
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import BrokenSeal
from mnemolog.sinks.postgres.reads import open_seen
from mnemolog.sinks.postgres.upkeep_plans import Recalled, note_recalls
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.commanding import SubjectErased
from mnemolog.stream_processors.upkeep.visit import Steps, Visit

# A recall fills its places with whatever there is. Past these, only a keyword shows that it found something.
_BEST_PLACES = 3


def count_use(stores: Stores, recalls: Sequence[Recalled]) -> Steps:
    by_subject: defaultdict[str, list[Recalled]] = defaultdict(list)
    for recall in recalls:
        by_subject[recall.subject].append(recall)
    for id, own in by_subject.items():
        if subject := stores.keyring.subjects.by_id(id):
            try:
                yield from _count(Visit(stores, subject), own)
            except (SubjectErased, BrokenSeal):
                continue  # `mnemolog verify` reports a broken row; it must not stop the count for others
        yield
    with stores.database.connection() as connection:
        note_recalls(connection, recalls[-1].time)


def _count(visit: Visit, recalls: Sequence[Recalled]) -> Steps:
    period = shortest_period(visit.policy)
    if period is None:
        return
    seen = [open_seen(visit.subject, recall.id, recall.sealed) for recall in recalls]
    # A memory's use is written down once in a while, not at every recall.
    before = visit.now - period * RESOLUTION
    found = visit.holdings.by_ids((id for each in seen for id, _ in each.versions), untouched_since=before)
    resting = {record.id: record for record in found if record.last_used <= before}
    used: dict[str, Record] = {}
    for each in seen if resting else ():
        asked = set(terms(each.request.get("query") or ""))
        for place, (id, _) in enumerate(each.versions):
            if (record := resting.get(id)) and (
                (place < _BEST_PLACES and record.forgetting != "dormant")
                or not asked.isdisjoint(index_terms(record))
            ):
                used[id] = record
    for step, dormant in (("woken", True), ("used", False)):
        chosen = [id for id, record in used.items() if (record.forgetting == "dormant") == dormant]
        yield from visit.send_all(step, chosen, lambda ids: Use(memory_ids=ids))
