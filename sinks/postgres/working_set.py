"""Loads the memories that a batch of decisions needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mnemolog.schemas.read_set import LATEST_RECORDS, RECENT_RECORDS, ReadSet
from mnemolog.schemas.record import Change, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import lineage, rows
from mnemolog.sinks.postgres.database import Connection, array, queries

_TRACED_AT_ONCE = 500


@dataclass(slots=True)
class WorkingSet:
    """All by subject id."""

    records: defaultdict[str, dict[str, Record]] = field(default_factory=lambda: defaultdict(dict))
    history: defaultdict[str, list[Change]] = field(default_factory=lambda: defaultdict(list))
    seqs: dict[tuple[str, str], int] = field(default_factory=dict)


def load_working_set(connection: Connection, reads: Mapping[Subject, ReadSet]) -> WorkingSet:
    found = WorkingSet()
    for subject, need in reads.items():
        if need.descendants_of:
            found.history[subject.id] = history = _family(connection, subject, need.descendants_of)
            need.ids.update(change.record.id for change in history)
        if ids := need.history_of - {change.record.id for change in found.history[subject.id]}:
            found.history[subject.id] += read_histories(connection, subject, ids)
    _load(connection, reads, found)
    related = {}
    for subject in reads:
        records = found.records[subject.id]
        ids = {id for record in records.values() for id in (*record.origins, *record.links)} - records.keys()
        if ids:
            related[subject] = ReadSet(ids=ids)
    _load(connection, related, found)
    return found


def read_histories(connection: Connection, subject: Subject, ids: Iterable[str]) -> list[Change]:
    """Each memory's changes, oldest first, less the redacted ones."""
    parameters = {"subject": subject.id, "ids": list(ids)}
    found = connection.execute(queries("working_set")["histories"], parameters, binary=True)
    return [
        Change(action, rows.open_record(subject, id, version, sealed), seq)
        for id, version, seq, action, sealed in found
    ]


def trace_lineage(connection: Connection, subject: Subject) -> None:
    """Fills in an untraced subject's lineage from its histories, inside the caller's transaction."""
    ids = lineage.take_untraced(connection, subject.id)
    if ids:
        _allow_long_reads(connection)
    for at in range(0, len(ids), _TRACED_AT_ONCE):
        history = read_histories(connection, subject, ids[at : at + _TRACED_AT_ONCE])
        lineage.note_origins(connection, ((subject.id, change.record) for change in history))


def _allow_long_reads(connection: Connection) -> None:
    """Unsealing a long history can outlast the usual limit, and the batch would then be retried for ever."""
    connection.execute("SET LOCAL idle_in_transaction_session_timeout = '10min'", prepare=False)


def _load(connection: Connection, reads: Mapping[Subject, ReadSet], found: WorkingSet) -> None:
    pairs: dict[str, list[tuple[str, Any]]] = {"id": [], "key": [], "repeat": [], "session": []}
    for subject, need in reads.items():
        pairs["id"] += [(subject.id, id) for id in need.ids]
        pairs["key"] += [(subject.id, rows.key_hash(subject, key)) for key in need.keys]
        pairs["repeat"] += [(subject.id, rows.repeat_hash(subject, key)) for key in need.repeat_keys]
        pairs["session"] += [(subject.id, rows.session_hash(subject, id) or b"") for id in need.sessions]
    latest = [subject.id for subject, need in reads.items() if need.latest]
    parameters: dict[str, Any] = {
        "recent": RECENT_RECORDS,
        "latest": LATEST_RECORDS,
        "subjects": array(latest),
    }
    # Only the branches that are needed: each costs Postgres a look at every partition.
    sql = queries("working_set")
    branches = [sql["latest"]] if latest else []
    for name, wanted in pairs.items():
        if wanted:
            branches.append(sql[f"by_{name}"])
            parameters[f"{name}_subjects"] = array(subject for subject, _ in wanted)
            parameters[f"{name}s"] = array(value for _, value in wanted)
    if not branches:
        return
    subjects = {subject.id: subject for subject in reads}
    query = b"\nUNION ALL\n".join(branch.removesuffix(b";") for branch in branches)
    result = connection.execute(query, parameters, binary=True)
    for subject_id, id, version, seq, sealed in result.fetchall():
        if (subject_id, id) not in found.seqs:
            found.seqs[subject_id, id] = seq
            found.records[subject_id][id] = rows.open_record(subjects[subject_id], id, version, sealed)


def _family(connection: Connection, subject: Subject, roots: Collection[str]) -> list[Change]:
    """The histories of the roots, of the memories they were derived from, and of all derived from either."""
    _allow_long_reads(connection)
    trace_lineage(connection, subject)
    histories: defaultdict[str, list[Change]] = defaultdict(list)

    def read(ids: set[str]) -> None:
        for change in read_histories(connection, subject, ids - histories.keys()):
            histories[change.record.id].append(change)

    def origins(id: str) -> set[str]:
        return {origin for change in histories.get(id, ()) for origin in change.record.origins}

    read(set(roots))
    family: set[str] = set()
    fresh = set(roots).union(*map(origins, roots))
    while fresh:
        family |= fresh
        candidates = lineage.ever_derived_from(connection, subject.id, fresh)
        read(fresh | candidates)
        fresh = {id for id in candidates - family if origins(id) & family}
    return [change for id in family for change in histories.get(id, ())]
