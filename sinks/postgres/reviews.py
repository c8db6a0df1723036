"""Finds the memories that wait for review, whatever their audience."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, queries

START = (datetime.fromtimestamp(0, UTC), "0" * 32)


class Waiting(NamedTuple):
    subject: str
    id: str
    version: int
    sealed: bytes


class Queue(NamedTuple):
    """A part of a tenant's queue. None stands for any."""

    tenant: str
    subject: str | None
    agent: str | None
    statuses: list[str]


def read_queue(
    connection: Connection, queue: Queue, after: tuple[datetime, str], limit: int
) -> list[Waiting]:
    """The oldest first. `after` is a memory's creation time and id."""
    parameters = queue._asdict() | {"created_at": after[0], "id": after[1], "limit": limit}
    return [Waiting(*row) for row in connection.execute(queries("reviews")["queue"], parameters, binary=True)]


def count_queue(connection: Connection, queue: Queue) -> int:
    [(count,)] = connection.execute(queries("reviews")["queue_length"], queue._asdict())
    return int(count)


def pending_since(
    connection: Connection, seqs: Mapping[Subject, int], limit: int
) -> list[tuple[Subject, int, Record]]:
    """Up to `limit` of each subject's pending memories that changed after its seq, with theirs, in order."""
    subjects = {subject.id: subject for subject in seqs}
    parameters = {"subjects": list(subjects), "seqs": list(seqs.values()), "limit": limit}
    found = connection.execute(queries("reviews")["pending_since"], parameters, binary=True)
    return [
        (subjects[subject], seq, rows.open_record(subjects[subject], id, version, sealed))
        for subject, id, version, seq, sealed in found
    ]


def count_held(connection: Connection, tenant: str | None = None) -> tuple[int, float]:
    """How many wait, and for how many seconds the oldest has. With no tenant, for the whole deployment."""
    [(count, seconds)] = connection.execute(queries("reviews")["count"], {"tenant": tenant})
    return count, max(seconds, 0.0)


def newest_held(connection: Connection, subject: Subject, limit: int) -> list[Record]:
    found = connection.execute(
        queries("reviews")["newest"], {"subject": subject.id, "limit": limit}, binary=True
    )
    return [rows.open_record(subject, *row) for row in found]
