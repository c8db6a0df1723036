"""What approving a held memory would change: the approval is decided as ingest would, and not stored."""

from mnemolog.memory.commands.review import Approve, digest_of, shown_changes
from mnemolog.memory.state import State
from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import NotFound
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Change, Record
from mnemolog.schemas.review import Approval, Effect
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.sinks.postgres.working_set import load_working_set
from mnemolog.sinks.stores import Stores


def preview_approval(stores: Stores, reviewer: Credential, subject: Subject, held: Record) -> Approval:
    policy, now = stores.policies.get(subject.tenant), stores.policies.now(subject.tenant)
    command, reads = Approve.of(held), ReadSet()
    admin = reviewer.model_copy(update={"role": "admin"})
    context = EventContext(admin, policy, now, now, rows.event_hash(subject, command.id), subject.user_id)
    command.add_reads_on(context, reads)
    with stores.database.connection() as connection, connection.transaction(force_rollback=True):
        row = read_subjects(connection, [subject.id])[subject.id]
        loaded = load_working_set(connection, {subject: reads})
    if row.fenced_at is not None:
        raise NotFound("No memory with this id waits for review.")
    current = loaded.records[subject.id]
    decision = command.decide(State(current.values(), row.last_number, loaded.history[subject.id]), context)
    if decision.status != "applied":
        return Approval(effects=[], digest=None, refusal=decision.reason)

    effects = []
    for change in _one_for_each_memory(shown_changes(decision)):
        record, before = change.record, current.get(change.record.id)
        action = "deleted" if record.status == "deleted" else change.action
        if before is None or (before.id == held.id and before.status in HELD):
            if action == "deleted":
                continue  # the held memory gives way to the one that takes its content
            action, before = "created", None
        effects.append(
            Effect(
                action=action,
                before=before and before.public(subject.user_id, now),
                after=None if action == "deleted" else record.public(subject.user_id, now),
            )
        )
    return Approval(effects=effects, digest=digest_of(decision))


def _one_for_each_memory(changes: list[Change]) -> list[Change]:
    """Its last state, under the first action that is more than an amendment. A late value stays as it is."""
    found: dict[str, Change] = {}
    for change in changes:
        earlier = found.get(change.record.id)
        if earlier is None or earlier.action == "amended":
            found[change.record.id] = change
        elif earlier.action != "backfilled":
            found[change.record.id] = Change(earlier.action, change.record)
    return list(found.values())
