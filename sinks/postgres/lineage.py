"""Which memories were ever derived from which, so that a deletion unseals only the histories it reaches."""

from collections.abc import Iterable

from mnemolog.schemas.record import Record
from mnemolog.sinks.postgres.database import Connection, queries


def note_origins(connection: Connection, records: Iterable[tuple[str, Record]]) -> None:
    """For every record that enters the log, with its subject's id, in the same transaction."""
    links = {(subject, origin, record.id) for subject, record in records for origin in record.origins}
    if links:
        connection.execute(queries("lineage")["note"], [list(column) for column in zip(*links, strict=True)])


def ever_derived_from(connection: Connection, subject_id: str, ids: Iterable[str]) -> set[str]:
    """It is whole only if the subject is not untraced, and may name memories that are deleted."""
    parameters = {"subject": subject_id, "ids": list(ids)}
    return {id for (id,) in connection.execute(queries("lineage")["derived_from"], parameters)}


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
