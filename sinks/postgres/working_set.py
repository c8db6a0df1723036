"""Loads the memories that a batch of decisions needs.

The lineage table says which memories were ever derived from which, so that a deletion unseals only the
histories that it reaches.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from mnemolog.schemas.read_set import LATEST_RECORDS, RECENT_RECORDS, ReadSet
from mnemolog.schemas.record import FINDING, Change, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, array, queries

_TRACED_AT_ONCE = 500

_TERM_BYTES = 4
# An echo is looked for in the next few turns, and in the later ones that share the rarest keywords.
_NEXT_TURNS, _SEARCHED_TURNS, _CLOSEST_TURNS = 8, 5_000, 40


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
            found.history[subject.id] = history = _family(connection, subject, need)
            need.ids.update(change.record.id for change in history)
        if ids := need.history_of - {change.record.id for change in found.history[subject.id]}:
            found.history[subject.id] += read_histories(connection, subject, ids)
    _load(connection, reads, found)
    later = {subject: ReadSet() for subject, need in reads.items() if need.later}
    for subject, further in later.items():
        for add_reads in reads[subject].later:
            add_reads(found.records[subject.id], further)
    _load(connection, later, found)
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
        Change(action, rows.open_record(subject, id, version, sealed), seq, position)
        for id, version, seq, position, action, sealed in found
    ]


def trace_lineage(connection: Connection, subject: Subject) -> None:
    """Fills in an untraced subject's lineage from its histories, inside the caller's transaction."""
    ids = take_untraced(connection, subject.id)
    if ids:
        _allow_long_reads(connection)
    for at in range(0, len(ids), _TRACED_AT_ONCE):
        history = read_histories(connection, subject, ids[at : at + _TRACED_AT_ONCE])
        note_origins(connection, ((subject.id, change.record) for change in history))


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


def _family(connection: Connection, subject: Subject, need: ReadSet) -> list[Change]:
    """The histories of the roots, of their origins, of all derived from either, and of those facts' turns."""
    _allow_long_reads(connection)
    trace_lineage(connection, subject)
    histories: dict[str, list[Change]] = {}
    family: set[str] = set()

    def read(ids: set[str]) -> None:
        unread = ids - histories.keys()
        histories.update((id, []) for id in unread)
        for change in read_histories(connection, subject, unread) if unread else ():
            histories[change.record.id].append(change)

    def records(ids: Iterable[str]) -> list[Record]:
        return [change.record for id in ids for change in histories[id]]

    def origins(ids: Iterable[str]) -> set[str]:
        return {origin for record in records(ids) for origin in record.origins}

    def add_with_descendants(ids: set[str]) -> None:
        fresh = ids - family
        while fresh:
            family.update(fresh)
            candidates = ever_derived_from(connection, subject.id, fresh)
            read(fresh | candidates)
            fresh = {id for id in candidates - family if origins([id]) & family}

    def turns(ids: set[str]) -> set[str]:
        """These, if they are turns; else the turns that stated or retracted them."""
        stating = {id for one in records(ids) if one.key for id in (*one.origins, *one.links)}
        read(stating)
        return {record.id for record in records(ids | stating) if record.key is None}

    read(need.descendants_of)
    same = _same_findings(connection, subject, records(need.echoes_of))
    read(same)
    add_with_descendants(need.descendants_of | same | origins(need.descendants_of | same))
    add_with_descendants(changed_with(connection, subject, turns(need.effects_of | same)))
    others = {id for record in records(family) if record.fact for id in record.origins}
    if repeated := turns(need.echoes_of | same):
        events = {record.event_id for record in records(repeated)}
        parts = {record.id for record in records(family) if record.key is None and record.event_id in events}
        others |= likely_echoes(connection, subject.id, parts | repeated)
    read(others)
    # An assistant's turn may lose an echo, and then what rests on it must follow.
    add_with_descendants({record.id for record in records(others) if record.role == "assistant"})
    return [change for id in family | others for change in histories[id]]


def note_origins(connection: Connection, records: Iterable[tuple[str, Record]]) -> None:
    """For every record that enters the log, with its subject's id, in the same transaction."""
    links = {(subject, origin, record.id) for subject, record in records for origin in record.origins}
    if links:
        connection.execute(queries("lineage")["note"], [list(column) for column in zip(*links, strict=True)])


def ever_derived_from(connection: Connection, subject_id: str, ids: Iterable[str]) -> set[str]:
    """It is whole only if the subject is not untraced, and may name memories that are deleted."""
    parameters = {"subject": subject_id, "ids": list(ids)}
    return {id for (id,) in connection.execute(queries("lineage")["derived_from"], parameters)}


def changed_with(connection: Connection, subject: Subject, ids: Collection[str]) -> set[str]:
    """The memories that were changed by the same writes as these."""
    parameters = {"subject": subject.id, "ids": list(ids)}
    found = connection.execute(queries("lineage")["outcomes"], parameters, binary=True) if ids else ()
    outcomes = (orjson.loads(subject.open(sealed, f"outcome/{position}")) for position, sealed in found)
    return {memory["id"] for outcome in outcomes for memory in outcome.get("memories", ())}


def likely_echoes(connection: Connection, subject_id: str, ids: Collection[str]) -> set[str]:
    """Later turns that may repeat these. Only the hashes of their keywords are read."""
    parameters = {"subject": subject_id, "ids": list(ids), "limit": _SEARCHED_TURNS}
    found = connection.execute(queries("lineage")["turns_from"], parameters, binary=True).fetchall()
    wanted = {term for id, packed in found if id in ids for term in _unpacked(packed)}
    shared = {id: wanted & _unpacked(packed) for id, packed in found if id not in ids}
    counts = Counter(term for terms in shared.values() for term in terms)
    scores = {id: sum(1 / counts[term] for term in terms) for id, terms in shared.items() if terms}
    return {*list(shared)[:_NEXT_TURNS], *sorted(scores, key=scores.__getitem__)[-_CLOSEST_TURNS:]}


def _unpacked(packed: bytes) -> set[bytes]:
    return {packed[at : at + _TERM_BYTES] for at in range(0, len(packed), _TERM_BYTES)}


def mark_untraced(connection: Connection, subject_ids: Iterable[str]) -> None:
    """For subjects whose changes were written without being unsealed."""
    connection.execute(queries("lineage")["mark_untraced"], (list(subject_ids),))


def untraced_subjects(connection: Connection) -> list[str]:
    return [id for (id,) in connection.execute(queries("lineage")["untraced"])]


def take_untraced(connection: Connection, subject_id: str) -> list[str]:
    """Lifts the mark, and gives the memories whose origins the caller must note before it commits."""
    sql = queries("lineage")
    if not connection.execute(sql["unmark"], (subject_id,)).rowcount:
        return []
    return [id for (id,) in connection.execute(sql["may_have_origins"], {"subject": subject_id})]


def _same_findings(connection: Connection, subject: Subject, records: Iterable[Record]) -> set[str]:
    """The findings that have the letters and digits of one among these records."""

    def letters(record: Record) -> str:
        return "".join(filter(str.isalnum, record.text.casefold()))

    wanted = {letters(record) for record in records if record.intent == FINDING}
    if not wanted:
        return set()
    parameters = {"subject": subject.id, "repeat": rows.repeat_hash(subject, FINDING)}
    found = connection.execute(queries("working_set")["with_repeat_key"], parameters, binary=True)
    return {row[0] for row in found if letters(rows.open_record(subject, *row)) in wanted}
