"""Deletes a memory, a conversation session or an agent's writes from Postgres.

Each transaction is a chained entry of the subject's log, made under the subject's lock as ingest's are. So a
replay gives the same result, and the deletion does not wait behind a backlog on the events topic.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from mnemolog.compliance.append import append, outcome_of
from mnemolog.memory.commands.delete import add_deletion_reads, delete_memory
from mnemolog.memory.commands.erase_writes import ErasedWrites, WriteErasure
from mnemolog.memory.state import Decision, State
from mnemolog.schemas.erasure import SINKS, Deletion
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.keyring.credentials import system_credential
from mnemolog.sinks.postgres import erasures, removals, rows
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.log import Logged, NewEntry, find_logged
from mnemolog.sinks.postgres.subjects import SubjectRow, lock_subjects
from mnemolog.sinks.stores import Stores

_MEMORIES_A_PAGE = 250
_SUBJECTS_A_PAGE = 200
_END_OF_LOG = 2**62
_NOTHING = Decision("ignored", rule="forget")


def command_id(deletion: Deletion, memory_id: str | None = None) -> str:
    """Of the deletion's first entry in a subject's log. Each mention has an entry of its own."""
    return f"erasure/{deletion.id}/{memory_id}" if deletion.mentions else f"erasure/{deletion.id}"


def remove_memories(stores: Stores, deletion: Deletion, *, again: bool) -> None:
    assert deletion.subject is not None
    subject, now = stores.keyring.subjects.by_id(deletion.subject), stores.policies.now(deletion.tenant)
    policy = stores.policies.get(deletion.tenant)
    with stores.database.transaction() as connection:
        row = lock_subjects(connection, {deletion.subject: deletion.tenant})[deletion.subject]
        if subject is not None and row.fenced_at is None:
            noted = removals.count_removed(connection, deletion.id, subject.id) is not None
            for id in deletion.memory_ids:
                first = _first_hash(deletion, subject, id)
                logged = _logged(connection, subject, first)
                if logged is None or again:
                    # Done again, it leaves its command's id free: the command may yet come after the memory.
                    rule, hashed = _deleting(deletion, id, policy, now), None if again else first
                    _append(connection, row, _Removal(deletion, subject, now, [id], rule, hashed))
                elif not noted:
                    taken = logged.outcome(subject, "").memories
                    deleted = sum(memory.action == "deleted" for memory in taken)
                    ids = [memory.id for memory in taken]
                    removals.note_removal(connection, deletion.id, subject.id, ids, logged.position, deleted)
        erasures.expect_receipts(connection, deletion.id, deletion.subject, SINKS)


def count_covered(stores: Stores, deletion: Deletion, subject: Subject) -> int:
    """For a dry run: how many of the subject's memories it would delete or take a part from."""
    policy, now = stores.policies.get(deletion.tenant), stores.policies.now(deletion.tenant)
    with stores.database.connection() as connection:
        if deletion.whole:
            return erasures.count_memories(connection, subject.id)
        if deletion.scope != "memory":
            agent, ever = deletion.agent_id, datetime.max.replace(tzinfo=UTC)
            if agent is not None and not removals.written_to(connection, [subject.id], agent, ever):
                return 0
            return len(_survey(connection, deletion, subject, _END_OF_LOG)[1])
        # Only the deletion itself can tell what goes with a memory, so it is made and rolled back.
        with connection.transaction(force_rollback=True):
            locked = lock_subjects(connection, {subject.id: subject.tenant})
            writes = [
                _Removal(deletion, subject, now, [id], _deleting(deletion, id, policy, now))
                for id in deletion.memory_ids
            ]
            entries = [entry for write in writes for entry in append(connection, locked, [write])]
        return len({change.record.id for entry in entries for change in entry.changes})


def remove_writes(stores: Stores, deletion: Deletion, until: datetime | None) -> Iterator[None]:
    # 1. The barrier. Whoever takes a subject's lock after this refuses the events that are covered.
    with stores.database.connection() as connection:
        removals.add_barrier(connection, deletion)
    # 2. What was decided before it.
    if deletion.subject is not None:
        yield from _remove_from(stores, deletion, deletion.subject)
        return
    assert deletion.agent_id is not None
    members = stores.keyring.subjects.members(deletion.tenant)
    lead = stores.policies.now(deletion.tenant) - datetime.now(UTC)
    latest = until + lead if until else datetime.max.replace(tzinfo=UTC)
    for at in range(0, len(members), _SUBJECTS_A_PAGE):
        page = members[at : at + _SUBJECTS_A_PAGE]
        with stores.database.connection() as connection:
            # Only to wait for a batch that looked for barriers before this one was up.
            with connection.transaction(force_rollback=True):
                lock_subjects(connection, dict.fromkeys(page, deletion.tenant))
            written = removals.written_to(connection, page, deletion.agent_id, latest)
        for subject_id in written:
            yield from _remove_from(stores, deletion, subject_id)
        yield


def _remove_from(stores: Stores, deletion: Deletion, subject_id: str) -> Iterator[None]:
    """If the subject is erased meanwhile, that erasure's purge is what the receipts wait for."""
    subject, now = stores.keyring.subjects.by_id(subject_id), stores.policies.now(deletion.tenant)
    start = None if subject is None else _begin(stores, deletion, subject, now)
    policy = stores.policies.get(deletion.tenant)
    while subject is not None and start is not None:
        with stores.database.connection() as connection:
            writes, ids = _survey(connection, deletion, subject, start)
        yield
        if not ids:
            break
        for at in range(0, len(ids), _MEMORIES_A_PAGE):
            page, now = ids[at : at + _MEMORIES_A_PAGE], stores.policies.now(deletion.tenant)
            with stores.database.transaction() as connection:
                subject_row = lock_subjects(connection, {subject.id: subject.tenant})[subject.id]
                if subject_row.fenced_at is not None:
                    start = None
                    break
                _append(
                    connection,
                    subject_row,
                    _Removal(deletion, subject, now, page, _erasing(page, policy, now, writes)),
                )
            yield
    with stores.database.transaction() as connection:
        subject_row = lock_subjects(connection, {subject_id: deletion.tenant})[subject_id]
        # Last, since the survey tells a session's events by their payloads. These changed no memory.
        if subject and start and not subject_row.fenced_at:
            rest = removals.payloads_of(connection, deletion, subject.id, start)
            _append(connection, subject_row, _Removal(deletion, subject, now, payloads=rest))
        erasures.expect_receipts(connection, deletion.id, subject_id, SINKS)


def _begin(stores: Stores, deletion: Deletion, subject: Subject, now: datetime) -> int | None:
    """The position of the deletion's first entry. It covers what lies before that, however often it runs."""
    first = _first_hash(deletion, subject)
    with stores.database.transaction() as connection:
        subject_row = lock_subjects(connection, {subject.id: subject.tenant})[subject.id]
        if subject_row.fenced_at is not None:
            return None
        if logged := _logged(connection, subject, first):
            return logged.position
        _append(connection, subject_row, _Removal(deletion, subject, now, first_hash=first))
        return subject_row.log_position


def _survey(
    connection: Connection, deletion: Deletion, subject: Subject, start: int
) -> tuple[ErasedWrites, list[str]]:
    """The memories that still have something covered, oldest first."""

    def matches(record: Record) -> bool:
        if deletion.agent_id is not None:
            return record.agent_id == deletion.agent_id
        hashed = rows.session_hash(subject, record.session_id)
        return hashed is not None and hashed.hex() == deletion.session_hash

    if deletion.agent_id is not None:
        positions = set(removals.positions_of_agent(connection, subject.id, deletion.agent_id, start))
    else:
        positions = set(removals.payloads_of(connection, deletion, subject.id, start))
    versions: dict[str, int] = {}
    written: set[int] = set()
    writes, found = ErasedWrites(matches, versions, written), []
    for id, history in removals.scan_histories(connection, subject):
        versions[id] = max((each.version for each in history if each.position < start), default=0)
        written.update(each.seq for each in history if each.position in positions)
        if covered := writes.covered([each.change for each in history if each.change]):
            found.append((covered[0].record.number, id))
    return writes, [id for _, id in sorted(found)]


def _deleting(deletion: Deletion, id: str, policy: Policy, now: datetime) -> Callable[[State], Decision]:
    def decide(state: State) -> Decision:
        return (
            delete_memory(record, state, policy, now, undo=deletion.plain)
            if (record := state.by_id(id))
            else _NOTHING
        )

    return decide


def _erasing(
    ids: Sequence[str], policy: Policy, now: datetime, writes: ErasedWrites
) -> Callable[[State], Decision]:
    def decide(state: State) -> Decision:
        erasure = WriteErasure(state, policy, now, writes)
        erasure.erase(ids)
        return erasure.decision(None, "forget")

    return decide


@dataclass(slots=True)
class _Removal:
    """One entry of the log, in the operator's name. One that has no hash and does nothing is left out."""

    deletion: Deletion
    subject: Subject
    now: datetime
    ids: Sequence[str] = ()
    rule: Callable[[State], Decision] = lambda _: _NOTHING
    first_hash: bytes | None = None
    payloads: Sequence[int] = ()
    event_hash: bytes = field(init=False)
    follows_origins = True

    def __post_init__(self) -> None:
        self.event_hash = self.first_hash or os.urandom(16)

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.update(self.ids)
        reads.descendants_of.update(self.ids)
        for id in self.ids if self.deletion.scope == "memory" else ():
            add_deletion_reads(reads, id)

    def decide(self, state: State) -> NewEntry | None:
        deletion, decision = self.deletion, self.rule(state)
        if not (self.first_hash or decision.changes or decision.redacts or self.payloads):
            return None
        return NewEntry(
            event_hash=self.event_hash,
            body_hash=bytes.fromhex(deletion.id),
            writer=system_credential(deletion.tenant).model_copy(update={"agent": deletion.operator}),
            op="delete" if deletion.scope == "memory" else "forget",
            recorded_at=self.now,
            payload=None,
            session_id=None,
            outcome=outcome_of(decision),
            changes=decision.changes,
            redacts=decision.redacts,
            redacts_payloads=self.payloads,
        )


def _append(connection: Connection, row: SubjectRow, removal: _Removal) -> None:
    """Also notes what went, for the receipts and the other sinks."""
    for entry in append(connection, {row.id: row}, [removal]):
        changes = entry.changes
        touched = {change.record.id for change in (*changes, *entry.redacts)}
        deleted = sum(change.action == "deleted" for change in changes)
        removals.note_removal(connection, removal.deletion.id, row.id, touched, row.log_position, deleted)


def _first_hash(deletion: Deletion, subject: Subject, memory_id: str | None = None) -> bytes:
    if deletion.event_hash is not None:
        return bytes.fromhex(deletion.event_hash)
    return rows.event_hash(subject, command_id(deletion, memory_id))


def _logged(connection: Connection, subject: Subject, event_hash: bytes) -> Logged | None:
    return find_logged(connection, [(subject.id, event_hash)]).get((subject.id, event_hash))
