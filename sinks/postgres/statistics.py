"""Sizes and counts of the whole database, for monitoring."""

from dataclasses import dataclass
from typing import Literal

from mnemolog.sinks.postgres.database import Connection, queries


@dataclass(frozen=True, slots=True)
class Statistics:
    table_bytes: dict[str, int]
    table_rows: dict[str, int]
    slot_bytes: int
    dead_letters: int


def read_statistics(connection: Connection) -> Statistics:
    sql = queries("statistics")
    tables = connection.execute(sql["tables"]).fetchall()
    [(slot_bytes,)] = connection.execute(sql["slot_bytes"])
    [(dead_letters,)] = connection.execute(sql["dead_letters"])
    sizes, rows = ({table[0]: table[column] for table in tables} for column in (1, 2))
    return Statistics(sizes, rows, slot_bytes, dead_letters)


def count_by_step(
    connection: Connection, what: Literal["events", "recalls"], tenant: str | None, since: int, step: int
) -> dict[int, int]:
    """By the start of each step that has any. Times are in seconds since 1970."""
    parameters = {"tenant": tenant, "since": since, "step": step}
    # Not prepared: the plan for one tenant does not suit all.
    found = connection.execute(queries("statistics")[f"{what}_by_step"], parameters, prepare=False)
    return dict(found.fetchall())
