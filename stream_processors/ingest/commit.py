"""Decides a batch of steps and writes it, inside the caller's transaction."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from mnemolog.language.indexing import embedding_text, packed_terms
from mnemolog.memory.state import Decision, State
from mnemolog.memory.step import Step
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Change
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.log import Entry, Indexed, LogWriter, find_logged
from mnemolog.sinks.postgres.subjects import SubjectRow, lock_subjects, save_subjects
from mnemolog.sinks.postgres.working_set import load_working_set
from mnemolog.stream_processors.ingest.barriers import bar


def commit_steps(connection: Connection, steps: Sequence[Step]) -> list[str]:
    """Gives the status of each entry that it appended."""
    subjects = {step.subject.id: step.subject for step in steps}
    # 1. Lock. From here on no other worker decides for these subjects, and no fence can go up.
    heads = lock_subjects(connection, {id: subject.tenant for id, subject in subjects.items()})
    # 2. Pass over what is fenced or already in the log, and refuse what a deletion has barred.
    seen = set(find_logged(connection, [(step.subject.id, step.event_hash) for step in steps]))
    queues: defaultdict[Subject, deque[Step]] = defaultdict(deque)
    for step in bar(connection, steps):
        id = step.subject.id
        if heads[id].fenced_at is None and (id, step.event_hash) not in seen:
            seen.add((id, step.event_hash))
            queues[subjects[id]].append(step)
    # 3. Decide and append, each subject's steps in order.
    statuses = []
    while runs := {subject: _next_run(queue) for subject, queue in queues.items() if queue}:
        statuses += _commit_runs(connection, runs, heads)
    save_subjects(connection, [heads[subject.id] for subject in queues])
    return statuses


def _next_run(queue: deque[Step]) -> list[Step]:
    """Deletions follow what is drawn from what in Postgres, so the steps before them are written first."""
    run = [queue.popleft()]
    while queue and queue[0].follows_origins == run[0].follows_origins:
        run.append(queue.popleft())
    return run


def _commit_runs(
    connection: Connection, runs: dict[Subject, list[Step]], heads: dict[str, SubjectRow]
) -> list[str]:
    reads = {subject: ReadSet() for subject in runs}
    for subject, run in runs.items():
        for step in run:
            step.add_reads(reads[subject])
    loaded = load_working_set(connection, reads)
    writer, statuses = LogWriter(), list[str]()
    for subject, run in runs.items():
        head = heads[subject.id]
        state = State(loaded.records[subject.id].values(), head.last_number, loaded.history[subject.id])
        for step in run:
            decision = step.decide(state)
            statuses.append(decision.status)
            seqs = writer.append(subject, head, _entry(subject, step, decision))
            for change, seq in zip(decision.changes, seqs, strict=True):
                state.evolve(Change(change.action, change.record, seq))
    writer.write(connection, loaded.seqs)
    return statuses


def _entry(subject: Subject, step: Step, decision: Decision) -> Entry:
    unused = step.op == "event" and decision.status == "ignored"
    return Entry(
        step.event_hash,
        step.body_hash,
        step.context.writer,
        step.op,
        step.context.now,
        # What was refused or ignored is in no memory's history, so no deletion would reach it.
        None if decision.status in ("rejected", "conflict") or unused else step.payload,
        step.session_id,
        outcome_of(decision),
        indexed(subject, decision.changes),
        decision.redacts,
    )


def indexed(subject: Subject, changes: Sequence[Change]) -> list[Indexed]:
    return [
        Indexed(each, packed_terms(subject, each.record), embedding_text(each.record)) for each in changes
    ]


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
