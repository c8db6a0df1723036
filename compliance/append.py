"""The one way into a subject's log, for ingest, partial erasure and import."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, Protocol

from mnemolog.compliance.blank_queries import blank_queries
from mnemolog.language.indexing import Indexer
from mnemolog.memory.state import Decision, State
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Change
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.log import LogWriter, NewEntry, find_logged
from mnemolog.sinks.postgres.subjects import SubjectRow, save_subjects
from mnemolog.sinks.postgres.working_set import load_working_set


class Write(Protocol):
    """Something that becomes one entry of a subject's log."""

    @property
    def subject(self) -> Subject: ...

    @property
    def event_hash(self) -> bytes: ...

    @property
    def follows_origins(self) -> bool:
        """Whether it reads the lineage in Postgres, so that the writes before it must be there."""

    def add_reads(self, reads: ReadSet) -> None:
        """Name all that `decide` may look at."""

    def decide(self, state: State) -> NewEntry | None:
        """None leaves no entry."""


def append(
    connection: Connection, locked: Mapping[str, SubjectRow], writes: Sequence[Write]
) -> list[NewEntry]:
    """Decides the writes, each subject's in order, inside the caller's transaction. Gives the new entries.

    `locked` comes from `lock_subjects`, and is advanced. A write is skipped if its subject is fenced, or if
    its event is in the log already.
    """
    keys = [(write.subject.id, write.event_hash) for write in writes if locked[write.subject.id].log_position]
    seen = set(find_logged(connection, keys))
    queues: defaultdict[str, deque[Write]] = defaultdict(deque)
    for write in writes:
        id = write.subject.id
        if locked[id].fenced_at is None and (id, write.event_hash) not in seen:
            seen.add((id, write.event_hash))
            queues[id].append(write)
    starts, entries = {id: locked[id].log_position for id in queues}, []
    while runs := {queue[0].subject: _next_run(queue) for queue in queues.values() if queue}:
        entries += _append_runs(connection, locked, runs)
    save_subjects(connection, [locked[id] for id, start in starts.items() if locked[id].log_position > start])
    return entries


def _next_run(queue: deque[Write]) -> list[Write]:
    """A write that follows origins runs alone: it must not see in a history what the last one redacted."""
    run = [queue.popleft()]
    while queue and not (queue[0].follows_origins or run[0].follows_origins):
        run.append(queue.popleft())
    return run


def _append_runs(
    connection: Connection, locked: Mapping[str, SubjectRow], runs: Mapping[Subject, Sequence[Write]]
) -> list[NewEntry]:
    # A new subject has nothing to read.
    reads = {subject: ReadSet() for subject in runs if locked[subject.id].log_position}
    for subject, needed in reads.items():
        for write in runs[subject]:
            write.add_reads(needed)
    loaded = load_working_set(connection, reads)
    writer, entries = LogWriter(), []
    for subject, run in runs.items():
        row = locked[subject.id]
        state = State(loaded.records[subject.id].values(), row.last_number, loaded.history[subject.id])
        # Each step for the whole run, so that its code and tables stay in the core's caches.
        decided = list(_decide(state, run, row.seq))
        index = Indexer(subject)
        indexed = [[index(change.record) for change in entry.changes] for entry in decided]
        for entry, of_changes in zip(decided, indexed, strict=True):
            if entry.redacts:
                blank_queries(connection, subject, entry)
            writer.append(subject, row, entry, of_changes)
        entries += decided
    writer.write(connection, loaded.seqs)
    return entries


def _decide(state: State, run: Sequence[Write], last_seq: int) -> Iterator[NewEntry]:
    seqs = count(last_seq + 1)
    for write in run:
        if (entry := write.decide(state)) is not None:
            for change in entry.changes:
                state.evolve(Change(change.action, change.record, next(seqs)))
            yield entry


def outcome_of(decision: Decision) -> dict[str, Any]:
    touched: dict[str, dict[str, Any]] = {}
    for change in decision.changes:
        record = change.record
        touched.setdefault(record.id, {"id": record.id, "action": change.action})["version"] = record.version
    outcome = {"status": decision.status, "rule": decision.rule, "reason": decision.reason}
    if decision.main is not None:
        return outcome | {
            "memories": list(touched.values()),
            "memory_id": decision.main.id,
            "version": decision.main.version,
        }
    return outcome | {"memories": list(touched.values())}
