"""Follows a subject's new changes: updates the archive, the dates in its plan, and derived memories."""

from collections.abc import Sequence
from datetime import timedelta

from mnemolog.language.sameness import states
from mnemolog.memory.commands.distil import ConfirmFact, may_confirm
from mnemolog.memory.commands.overviews import RefreshDerived
from mnemolog.memory.upkeep import derived, staleness
from mnemolog.memory.upkeep.aging import shortest_period
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.record import FINDING
from mnemolog.sinks.archive import Archive
from mnemolog.sinks.commands import SubjectErased
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.postgres.upkeep import ChangedMemory
from mnemolog.sinks.postgres.upkeep_plans import Plan
from mnemolog.stream_processors.upkeep.decay import age
from mnemolog.stream_processors.upkeep.expiry import keep_to_budget
from mnemolog.stream_processors.upkeep.lifetimes import apply_lifetimes
from mnemolog.stream_processors.upkeep.run import COMMAND_SIZE, Steps, UpkeepRun, earliest

# A survey unseals a subject's memories, so a large subject waits longer for the next.
_SMALL_SUBJECT = 1_000
_SURVEY_WAIT_A_MEMORY = timedelta(seconds=1)
_LONGEST_SURVEY_WAIT = timedelta(days=1)


def follow_changes(run: UpkeepRun, archive: Archive, head: SubjectRow, plan: Plan) -> Steps:
    counted = plan.number
    for page in run.memories.changed(plan.seq, head.memory_seq):
        yield from _sync_archive(run, archive, page)
        _schedule(run, head, plan, page)
        yield from _refresh_derived(run, page)
        # A page that has all of the subject's memories shows whether a guess is among them.
        if len(page) < head.last_number or any(row.status == "pending" for row in page):
            yield from _confirm_guesses(run, page)
        yield from _undo_decay(run, page)
        yield from keep_to_budget(run, [row for row in page if row.number > counted])
        plan.number = max(plan.number, *(row.number for row in page))
        yield
    plan.seq = head.memory_seq


def _sync_archive(run: UpkeepRun, archive: Archive, page: Sequence[ChangedMemory]) -> Steps:
    """Keeps the archive equal to the expired memories in Postgres."""
    subject = run.subject
    archive.remove(subject.id, [row.id for row in page if row.once_expired and row.status != "expired"])
    expired = [row.id for row in page if row.once_expired and row.status == "expired"]
    for start in range(0, len(expired), COMMAND_SIZE):
        # 1. Write. 2. Look at the fence again. A deletion meanwhile is a later change, seen next time.
        with run.stores.in_flight.writing("archive", [subject.id]):
            records = run.memories.by_ids(expired[start : start + COMMAND_SIZE])
            archive.put(subject, [record for record in records if record.status == "expired"])
        with run.stores.database.connection() as connection:
            fenced = read_subjects(connection, [subject.id])[subject.id].fenced_at is not None
        if fenced:
            archive.purge(subject.id)
            raise SubjectErased
        yield


def _schedule(run: UpkeepRun, head: SubjectRow, plan: Plan, page: Sequence[ChangedMemory]) -> None:
    policy = run.policy
    kept, period = timedelta(seconds=policy.delete_after), shortest_period(policy)
    for row in page:
        ends = row.expires_at
        if ends is not None and row.status == "expired":
            ends = max(ends, row.updated_at) + kept
        plan.sweep_at = earliest(plan.sweep_at, ends)
    if period is not None:
        plan.age_at = earliest(plan.age_at, min(row.recorded_at for row in page) + period)
    # Aging leaves `updated_at` alone. Rewriting an overview needs no new survey; deleting one does.
    written = [
        row.recorded_at
        for row in page
        if row.updated_at == row.recorded_at and row.repeat_hash != run.memories.overview_hash
    ]
    if written:
        by_size = min((head.last_number - _SMALL_SUBJECT) * _SURVEY_WAIT_A_MEMORY, _LONGEST_SURVEY_WAIT)
        wait = max(timedelta(seconds=policy.consolidation.delay), by_size)
        plan.survey_at = earliest(plan.survey_at, min(written) + wait)


def _refresh_derived(run: UpkeepRun, page: Sequence[ChangedMemory]) -> Steps:
    """A deletion takes what was derived with it. A correction or an early expiry is followed up here."""
    altered = [row.id for row in page if row.action != "created" and row.status != "deleted"]
    if not altered:
        return
    findings = run.memories.derived([FINDING], ("active", "superseded", "expired"), altered)
    yield from apply_lifetimes(run, findings)
    for record in run.memories.derived(derived.SORTS, ("active", *HELD), altered):
        sources = {source.id: source for source in run.memories.by_ids(record.origins)}
        if not staleness.stands(record, sources.get, run.now):
            yield from run.send("outdated", RefreshDerived(memory_id=record.id))
        yield


def _confirm_guesses(run: UpkeepRun, page: Sequence[ChangedMemory]) -> Steps:
    said = [
        row.id for row in page if row.is_turn and row.status == "active" and row.updated_at == row.recorded_at
    ]
    guesses = run.memories.derived([derived.DISTILLED], ["pending"]) if said else []
    turns = run.memories.by_ids(said) if guesses else []
    for held in guesses:
        if held.fact is None or held.hold is None or held.hold.key is None:
            continue
        for turn in turns:
            if may_confirm(held, turn) and states(turn.text, held.text, held.fact.object):
                command = ConfirmFact(memory_id=held.id, turn_id=turn.id, key=held.hold.key)
                yield from run.send("confirmed", command, 1)
                break
        yield


def _undo_decay(run: UpkeepRun, page: Sequence[ChangedMemory]) -> Steps:
    """A memory that had decayed, and was then referred to, gets its importance back."""
    if period := shortest_period(run.policy):
        old = [
            row.id for row in page if row.action == "reinforced" and row.created_at + period <= row.updated_at
        ]
        yield from age(run, run.memories.by_ids(old))
