"""Which memories were ever derived from which, so that a deletion unseals only the histories it reaches."""

from collections import Counter
from collections.abc import Collection, Iterable

import orjson

from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.database import Connection, queries

_TERM_BYTES = 4
# An echo is looked for in the next few turns, and in the later ones that share the rarest keywords.
_NEXT_TURNS, _SEARCHED_TURNS, _CLOSEST_TURNS = 8, 5_000, 40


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
