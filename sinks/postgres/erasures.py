"""The fence, Postgres's own purge, and the progress of each erasure. Every step can be repeated."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from mnemolog.schemas.erasure import Receipt
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.subjects import lock_heads


@dataclass(frozen=True, slots=True)
class Progress:
    hidden_at: datetime
    shredded_at: datetime | None
    purged_at: datetime | None
    receipts: list[Receipt]


def fence(connection: Connection, tenant: str, subject: str, now: datetime) -> None:
    """Waits for the writer that holds the subject's row, if any; none comes after it."""
    parameters = {"subject": subject, "now": now}
    with connection.transaction():
        lock_heads(connection, {subject: tenant})
        connection.execute(queries("erasures")["fence"], parameters)
        connection.execute(queries("erasures")["start"], parameters)


def mark(connection: Connection, subject: str, erasure_id: str) -> None:
    """Put the erasure marker on the change stream."""
    connection.execute(queries("erasures")["mark"], {"subject": subject, "erasure": erasure_id})


def reached(connection: Connection, subject: str, step: Literal["shredded", "purged"], now: datetime) -> None:
    connection.execute(queries("erasures")[step], {"subject": subject, "now": now})


def purge(connection: Connection, subject: str) -> int:
    """Delete a fenced subject's rows, and look again until there are none. Gives their number."""
    total = 0
    while True:
        [(count,)] = connection.execute(queries("erasures")["purge"], {"subject": subject})
        if count == 0:
            return total
        total += count


def add_receipt(connection: Connection, receipt: Receipt) -> None:
    """A sink's first receipt stands."""
    connection.execute(queries("erasures")["add_receipt"], receipt.model_dump())


def read_progress(connection: Connection, subject: str) -> Progress | None:
    row = connection.execute(queries("erasures")["progress"], (subject,)).fetchone()
    if row is None:
        return None
    found = connection.execute(queries("erasures")["receipts"], (subject,))
    receipts = [Receipt(**dict(zip(Receipt.model_fields, receipt, strict=True))) for receipt in found]
    return Progress(row[0], row[1], row[2], receipts)
