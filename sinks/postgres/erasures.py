"""The fence, Postgres's own purge, and the progress of each erasure. Every step can be repeated."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from mnemolog.schemas.certificate import Receipt
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.subjects import lock_subjects

Step = Literal["hidden", "announced", "shredded", "purged"]


class ErasureProgress(NamedTuple):
    hidden_at: datetime
    announced_at: datetime | None
    shredded_at: datetime | None
    purged_at: datetime | None
    now: datetime  # by the same clock


class Receipts(NamedTuple):
    given: list[Receipt]  # each sums a sink's receipts for all of the subjects
    pending: list[str]


def fence(connection: Connection, tenant: str, subjects: Sequence[str]) -> None:
    """Waits for the writers that have locked the subjects' rows, if any; none comes after them."""
    with connection.transaction():
        lock_subjects(connection, dict.fromkeys(subjects, tenant))
        connection.execute(queries("erasures")["fence"], (list(subjects),))


def purge(connection: Connection, subject: str, erasure_id: str) -> int:
    """Put a fenced subject's marker on the change stream, delete its rows, and look again until there are
    none. Gives their number."""
    total = 0
    with connection.transaction():
        connection.execute(queries("erasures")["mark"], (erasure_id, subject))
        while True:
            [(count,)] = connection.execute(queries("erasures")["purge"], {"subject": subject})
            if count == 0:
                return total
            total += count


def reached(connection: Connection, id: str, step: Step) -> None:
    connection.execute(queries("erasures")[step], (id,))


def read_progress(connection: Connection, id: str) -> ErasureProgress | None:
    row = connection.execute(queries("erasures")["progress"], (id,)).fetchone()
    return ErasureProgress(*row) if row else None


def tidy(connection: Connection, id: str) -> None:
    """For an erasure whose result is in the ledger."""
    connection.execute(queries("erasures")["tidy"], {"id": id})


def expect_receipts(connection: Connection, id: str, subject: str, sinks: Iterable[str]) -> None:
    connection.execute(
        queries("erasures")["expect_receipts"], {"id": id, "subject": subject, "sinks": list(sinks)}
    )


def excuse(connection: Connection, id: str, subject: str, *, but: Iterable[str]) -> None:
    """Only these sinks' receipts are still expected for the subject."""
    connection.execute(queries("erasures")["excuse"], (id, subject, list(but)))


def is_pending(connection: Connection, id: str, subject: str, sink: str) -> bool:
    """Whether Postgres has done its part, and the sink's receipt is still to come."""
    [(pending,)] = connection.execute(queries("erasures")["is_pending"], (id, subject, sink))
    return bool(pending)


def add_count(connection: Connection, id: str, subject: str, sink: str, count: int) -> int:
    """Adds to what a pending receipt will say, and gives the total."""
    row = connection.execute(queries("erasures")["add_count"], (count, id, subject, sink)).fetchone()
    return int(row[0]) if row else count


def add_receipt(connection: Connection, id: str, subject: str, sink: str, count: int) -> None:
    """A sink's first receipt stands, and one that is not expected is skipped."""
    connection.execute(queries("erasures")["add_receipt"], (count, id, subject, sink))


def read_receipts(connection: Connection, id: str) -> Receipts:
    rows = connection.execute(queries("erasures")["receipts"], (id,)).fetchall()
    return Receipts(
        [Receipt(sink=sink, count=count, time=time) for sink, count, time, waits in rows if not waits],
        [sink for sink, *_, waits in rows if waits],
    )


def counts_of(connection: Connection, id: str, subjects: Sequence[str]) -> dict[tuple[str, str], int | None]:
    """By subject and sink; None for a receipt that is pending."""
    rows = connection.execute(queries("erasures")["of_subjects"], (id, list(subjects)))
    return {(subject, sink): count for subject, sink, count in rows}


def subjects_of(connection: Connection, id: str, *, pending: bool = False) -> list[str]:
    return [subject for (subject,) in connection.execute(queries("erasures")["subjects"], (id, pending))]


def count_memories(connection: Connection, subject: str) -> int:
    [(count,)] = connection.execute(queries("erasures")["count_memories"], (subject,))
    return int(count)
