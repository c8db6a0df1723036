"""Reads whole chains, for those who verify, replay or publish them again."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

from psycopg import DataError
from psycopg.abc import Buffer
from psycopg.types.datetime import TimestamptzBinaryLoader

from mnemolog.sinks.postgres.database import Connection, Database, queries
from mnemolog.sinks.postgres.rows import ChangeRow, LogRow, PayloadRow

FIRST = "0" * 32
_GROUP_SUBJECTS = 100
_GROUP_ENTRIES = 5_000
_FETCH = 1_000
_place = attrgetter("subject", "position")


@dataclass(slots=True)
class ChainEntry:
    """All that the three tables have at one position. Any part may be missing."""

    subject: str
    position: int
    row: LogRow | None = None
    payload: PayloadRow | None = None
    changes: list[ChangeRow] = field(default_factory=list)


class _AnyTime(TimestamptzBinaryLoader):
    """A damaged row may have a time that Python cannot hold. It must show as a difference, not an error."""

    def load(self, data: Buffer) -> datetime:
        try:
            return super().load(data)
        except DataError:
            return datetime.min.replace(tzinfo=UTC)


@contextmanager
def snapshot(database: Database) -> Iterator[Connection]:
    with database.transaction() as connection:
        connection.execute(queries("chains")["snapshot"], prepare=False)
        yield connection


def subject_groups(
    database: Database, tenant: str | None, after: str | None, most: int = _GROUP_SUBJECTS
) -> Iterator[list[str]]:
    """The ids of a tenant's subjects or of all, fenced ones too, in order. Short chains go together."""
    query = queries("chains")["subjects" if tenant is None else "subjects_of_tenant"]
    while True:
        with database.connection() as connection:
            found = connection.execute(query, {"tenant": tenant, "after": after or FIRST, "limit": most})
            group, entries = [], 0
            for id, length in found:
                group.append(id)
                if (entries := entries + length) >= _GROUP_ENTRIES:
                    break
        if not group:
            return
        yield group
        after = group[-1]


def count_subjects(connection: Connection, tenant: str | None) -> int:
    [(count,)] = connection.execute(queries("chains")["count"], {"tenant": tenant})
    return int(count)


def scan_places(connection: Connection, ids: Sequence[str]) -> Iterator[ChainEntry]:
    """By subject, then by position. It needs a transaction."""
    tables: list[Iterator[Any]] = [
        map(LogRow._make, scan_table(connection, "log", ids)),
        map(PayloadRow._make, scan_table(connection, "payloads", ids)),
        map(ChangeRow._make, scan_table(connection, "changes", ids)),
    ]
    for key, found in groupby(heapq.merge(*tables, key=_place), _place):
        place = ChainEntry(*key)
        for each in found:
            if isinstance(each, ChangeRow):
                place.changes.append(each)
            elif isinstance(each, LogRow):
                place.row = each
            else:
                place.payload = each
        yield place


def scan_table(connection: Connection, table: str, ids: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    with connection.cursor(f"scan_{table}", binary=True) as cursor:
        cursor.adapters.register_loader("timestamptz", _AnyTime)
        cursor.execute(queries("chains")[table], (list(ids),))
        while page := cursor.fetchmany(_FETCH):
            yield from page
