"""The list of records that could not be read."""

from collections.abc import Iterable
from datetime import datetime

from mnemolog.schemas.access import DEFAULT_TENANT
from mnemolog.schemas.status import DeadLetter
from mnemolog.sinks.postgres.database import Connection, queries


def add_dead_letters(connection: Connection, letters: Iterable[tuple[DeadLetter, list[bytes]]]) -> None:
    """Each with the hashes of the events that were refused in it."""
    rows = [
        (*d.place, d.cause, d.detail, d.tenant, d.subject, d.size, d.time, d.retryable, refused or None)
        for d, refused in letters
    ]
    connection.cursor().executemany(queries("operations")["add_dead_letter"], rows)


def read_dead_letters(
    connection: Connection, tenant: str, limit: int, id: str | None = None
) -> list[DeadLetter]:
    """The tenant's own, those not yet retried first. The default tenant also gets those of no tenant."""
    parameters = {"tenant": tenant, "unowned": tenant == DEFAULT_TENANT, "id": id, "limit": limit}
    rows = connection.execute(queries("operations")["dead_letters"], parameters)
    return [DeadLetter(**dict(zip(DeadLetter.model_fields, row, strict=True))) for row in rows]


def find_refused(connection: Connection, hashes: list[bytes]) -> dict[bytes, str]:
    """Why each of these events was refused, for those that were."""
    return dict(connection.execute(queries("operations")["refused_events"], {"hashes": hashes}).fetchall())


def kept_record(connection: Connection, letter: DeadLetter) -> bytes | None:
    """Its sealed record, once that has left the events topic."""
    row = connection.execute(queries("operations")["kept_record"], letter.place).fetchone()
    return row[0] if row else None


def mark_retried(connection: Connection, letter: DeadLetter, now: datetime) -> None:
    connection.execute(queries("operations")["mark_retried"], (now, *letter.place))
