"""What a subject's new changes call for: copies in the archive, dates in its plan, and derived memories."""

from collections.abc import Sequence
from datetime import timedelta

from mnemolog.language.sameness import states
from mnemolog.memory.commands.distil import ConfirmFact, may_confirm
from mnemolog.memory.commands.overviews import Reconsider
from mnemolog.memory.upkeep import derived, staleness
from mnemolog.memory.upkeep.aging import shortest_period
from mnemolog.schemas.hold import HELD
from mnemolog.sinks.archive import Archive
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.postgres.upkeep import Changed
from mnemolog.sinks.postgres.upkeep_plans import Plan
from mnemolog.stream_processors.commanding import SubjectErased
from mnemolog.stream_processors.upkeep.costs import keep_to_budget
from mnemolog.stream_processors.upkeep.sweep import age
from mnemolog.stream_processors.upkeep.visit import COMMAND_SIZE, Steps, Visit, earliest

# A survey unseals a subject's memories, so a large subject waits longer for the next.
_SMALL_SUBJECT = 1_000
_SURVEY_WAIT_A_MEMORY = timedelta(seconds=1)
_LONGEST_SURVEY_WAIT = timedelta(days=1)


def follow_changes(visit: Visit, archive: Archive, head: SubjectRow, plan: Plan) -> Steps:
    counted = plan.number
    for page in visit.holdings.changed(plan.seq, head.memory_seq):
        yield from _mirror(visit, archive, page)
        _schedule(visit, head, plan, page)
        yield from _reconsider(visit, page)
        yield from _confirm(visit, page)
        yield from _renew(visit, page)
        yield from keep_to_budget(visit, [row for row in page if row.number > counted])
        plan.number = max(plan.number, *(row.number for row in page))
        yield
    plan.seq = head.memory_seq


def _mirror(visit: Visit, archive: Archive, page: Sequence[Changed]) -> Steps:
    """Keeps the archive equal to the expired memories in Postgres."""
    subject = visit.subject
    archive.remove(subject.id, [row.id for row in page if row.once_expired and row.status != "expired"])
    expired = [row.id for row in page if row.once_expired and row.status == "expired"]
    for start in range(0, len(expired), COMMAND_SIZE):
        records = visit.holdings.by_ids(expired[start : start + COMMAND_SIZE])
        # 1. Write. 2. Look at the fence again. A deletion meanwhile is a later change, and comes by too.
        archive.put(subject, [record for record in records if record.status == "expired"])
        with visit.stores.database.connection() as connection:
            fenced = read_subjects(connection, [subject.id])[subject.id].fenced_at is not None
        if fenced:
            archive.purge(subject.id)
            raise SubjectErased
        yield


def _schedule(visit: Visit, head: SubjectRow, plan: Plan, page: Sequence[Changed]) -> None:
    policy = visit.policy
    kept, period = timedelta(seconds=policy.delete_after), shortest_period(policy)
    for row in page:
        plan.sweep_at = earliest(
            plan.sweep_at, row.updated_at + kept if row.status == "expired" else row.expires_at
        )
    if period is not None:
        plan.age_at = earliest(plan.age_at, min(row.recorded_at for row in page) + period)
    # Aging leaves `updated_at` alone. An overview's own rewriting calls for no other, but its end does.
    written = [
        row.recorded_at
        for row in page
        if row.updated_at == row.recorded_at and row.repeat_hash != visit.holdings.overview_hash
    ]
    if written:
        by_size = min((head.last_number - _SMALL_SUBJECT) * _SURVEY_WAIT_A_MEMORY, _LONGEST_SURVEY_WAIT)
        wait = max(timedelta(seconds=policy.consolidation.delay), by_size)
        plan.survey_at = earliest(plan.survey_at, min(written) + wait)


def _reconsider(visit: Visit, page: Sequence[Changed]) -> Steps:
    """A deletion takes what was derived with it. A correction or an early expiry is followed up here."""
    altered = [row.id for row in page if row.action != "created" and row.status != "deleted"]
    if not altered:
        return
    for record in visit.holdings.derived(derived.SORTS, ("active", *HELD), altered):
        sources = {source.id: source for source in visit.holdings.by_ids(record.origins)}
        if not staleness.stands(record, sources.get, visit.now):
            yield from visit.send("outdated", Reconsider(memory_id=record.id))
        yield


def _confirm(visit: Visit, page: Sequence[Changed]) -> Steps:
    said = [
        row.id for row in page if row.is_turn and row.status == "active" and row.updated_at == row.recorded_at
    ]
    guesses = visit.holdings.derived([derived.DISTILLED], ["pending"]) if said else []
    turns = visit.holdings.by_ids(said) if guesses else []
    for held in guesses:
        if held.fact is None or held.hold is None or held.hold.key is None:
            continue
        for turn in turns:
            if may_confirm(held, turn) and states(turn.text, held.text, held.fact.object):
                command = ConfirmFact(memory_id=held.id, turn_id=turn.id, key=held.hold.key)
                yield from visit.send("confirmed", command, 1)
                break
        yield


def _renew(visit: Visit, page: Sequence[Changed]) -> Steps:
    """A memory that had decayed, and was then referred to, gets its importance back."""
    if period := shortest_period(visit.policy):
        old = [
            row.id for row in page if row.action == "reinforced" and row.created_at + period <= row.updated_at
        ]
        yield from age(visit, visit.holdings.by_ids(old))
