"""Heals the published log. While a replication slot is lost nothing is published, and Debezium's new
snapshot has only the subjects' rows: so each subject in a snapshot has its chain published again."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from uuid import UUID

import orjson
from psycopg.sql import SQL, Composable, Composed, Identifier, Literal

from mnemolog.compliance.recovery.positions import read_stretch
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres.chains import scan_places, snapshot
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.log import LogEntry, publish
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.sinks.stores import Stores

_SNAPSHOT = b'"op":"r"'
_SUBJECTS = 100
_MESSAGE_BYTES = 400 * 1024
_ROW_BYTES = 400


class Announced(NamedTuple):
    subject: str
    log_position: int
    ends_snapshot: bool


def announced(record: KafkaMessage) -> Announced | None:
    """What a record of the change stream says of its subject."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        value = orjson.loads(record.value or b"")
        last = value.get("source", {}).get("snapshot") == "last"
        return Announced(UUID(value["after"]["id"]).hex, int(value["after"]["log_position"]), last)
    return None


def republish_snapshots(stores: Stores, seconds: float) -> bool:
    """Searches the change stream from its mark. False if the time ran out before its end."""
    stretch, deadline = read_stretch(stores, "changes"), time.monotonic() + seconds
    reached, waiting, finished = dict(stretch.marked), [], True
    for record in stretch.records(stores):
        reached[record.partition] = record.offset + 1
        if _SNAPSHOT in (record.value or b"") and (found := announced(record)):
            waiting.append(found.subject)
            if found.ends_snapshot:
                _republish_tables(stores)
        if len(waiting) == _SUBJECTS:
            republish_chains(stores, waiting)
            waiting = []
        if time.monotonic() > deadline:
            finished = False
            break
    republish_chains(stores, waiting)
    with stores.database.connection() as connection:
        stretch.save(connection, reached)
    return finished


def is_behind_kafka(stores: Stores) -> bool:
    """Whether the change stream's latest records tell of entries that Postgres lacks."""
    stretch = read_stretch(stores, "changes")
    latest = {at: max(stretch.marked.get(at, 0), end - _SUBJECTS) for at, end in stretch.ends.items()}
    found = filter(None, map(announced, replace(stretch, marked=latest).records(stores)))
    lengths = {each.subject: each.log_position for each in found}
    with stores.database.connection() as connection:
        stored = {id: row.log_position for id, row in read_subjects(connection, lengths).items()}
    return any(
        stored.get(id, 0) < lengths[id] and not stores.keyring.subjects.is_erased(id) for id in lengths
    )


def republish_chains(stores: Stores, ids: Sequence[str]) -> None:
    if not ids:
        return
    with snapshot(stores.database) as reading, stores.database.connection() as writing:
        subject_rows = read_subjects(reading, ids)
        entries, size = [], 0
        for place in scan_places(reading, list(subject_rows)):
            if place.row is None:
                continue
            subject_row = subject_rows[place.subject]
            payload, changes = (None, []) if subject_row.fenced_at else (place.payload, place.changes)
            entries.append(LogEntry(subject_row.tenant, place.row, payload, changes))
            size += _ROW_BYTES + sum(len(each.sealed or b"") for each in (payload, *changes) if each)
            if size > _MESSAGE_BYTES:
                publish(writing, entries)
                entries, size = [], 0
        publish(writing, entries)


def published_tables(connection: Connection) -> dict[str, list[str]]:
    """Each with the columns of its primary key."""
    return dict(connection.execute(queries("recovery")["published_tables"]).fetchall())


def table_query(query: str, **parts: Composable) -> Composed:
    return SQL(queries("recovery")[query].decode()).format(**parts)


def _republish_tables(stores: Stores) -> None:
    with stores.database.connection() as connection:
        for table in published_tables(connection):
            # The lock keeps a newer state of a row from being published before this one.
            with connection.transaction():
                connection.execute(SQL("LOCK {} IN SHARE MODE").format(Identifier(table)))
                connection.execute(table_query("publish_table", name=Literal(table), table=Identifier(table)))
