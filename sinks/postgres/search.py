"""What recall reads from Postgres."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemolog.schemas.record import Change, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, array, queries
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.postgres.vectors import open_vectors

SESSION_TURNS = 40
_PAGE = 5_000


class Indexed(NamedTuple):
    number: int
    seq: int
    terms: bytes
    record: Record | None  # None once it is deleted
    size: int  # of the sealed record, in bytes


class SealedTurn(NamedTuple):
    id: str
    version: int
    sealed: bytes


@dataclass(slots=True)
class LiveSessions:
    """A subject's recent turns by session hash, as they stood at `seq`."""

    seq: int
    turns: dict[bytes, list[SealedTurn]] = field(default_factory=dict)


def read_changed(connection: Connection, subject: Subject, after: int) -> Iterator[Indexed]:
    """In order of seq. A memory that changes meanwhile comes again."""
    while True:
        parameters = {"subject": subject.id, "after": after, "limit": _PAGE}
        page = connection.execute(queries("search")["changed"], parameters, binary=True).fetchall()
        for id, version, after, number, terms, sealed in page:
            record = sealed and rows.open_record(subject, id, version, sealed)
            yield Indexed(number, after, terms, record, len(sealed or b""))
        if len(page) < _PAGE:
            return


def read_records(
    connection: Connection,
    subject: Subject,
    numbers: Iterable[int],
    audiences: Sequence[str] | None,
    statuses: Collection[str],
    alive_at: datetime | None,
) -> list[Record]:
    """Those of the memories that pass. None lets any audience, or any expiry, pass."""
    parameters = {"subject": subject.id, "numbers": array(numbers), "statuses": list(statuses)}
    given = parameters | {"audiences": audiences and list(audiences), "alive_at": alive_at}
    found = connection.execute(queries("search")["records"], given, binary=True).fetchall()
    return [rows.open_record(subject, *row) for row in found]


def read_vectors(
    connection: Connection, subject: Subject, space: EmbeddingSpace, numbers: Iterable[int]
) -> dict[int, NDArray[np.float32]]:
    parameters = {"subject": subject.id, "space": space.id, "numbers": array(numbers)}
    found = connection.execute(queries("search")["vectors"], parameters, binary=True).fetchall()
    return dict(zip((number for number, _ in found), open_vectors(subject, space, found), strict=True))


def read_last_versions(connection: Connection, subject: Subject, ids: list[str], limit: int) -> list[Change]:
    """Up to `limit` of each memory's history entries, the newest first."""
    parameters = {"subject": subject.id, "ids": ids, "limit": limit}
    found = connection.execute(queries("search")["last_versions"], parameters, binary=True).fetchall()
    return [
        Change(action, rows.open_record(subject, id, version, sealed), seq)
        for id, version, seq, action, sealed in found
    ]


def read_turns(
    connection: Connection, subject: Subject, session_id: str | None, audiences: Sequence[str], now: datetime
) -> list[Record]:
    """The latest turns of a conversation session, or with None of any."""
    parameters = {"subject": subject.id, "session": rows.session_hash(subject, session_id), "alive_at": now}
    given = parameters | {"audiences": list(audiences), "limit": SESSION_TURNS}
    query = queries("search")["latest_turns" if session_id is None else "session_turns"]
    return [
        rows.open_record(subject, *row) for row in connection.execute(query, given, binary=True).fetchall()
    ]


def read_live_sessions(
    connection: Connection, ids: Iterable[str], since: datetime
) -> dict[str, LiveSessions]:
    """By subject id, less the fenced subjects. Nothing is unsealed."""
    parameters = {"subjects": array(ids), "since": since, "limit": SESSION_TURNS}
    found: dict[str, LiveSessions] = {}
    for id, seq, session, *turn in connection.execute(
        queries("search")["live_sessions"], parameters, binary=True
    ):
        live = found.setdefault(id, LiveSessions(seq))
        if session is not None:
            live.turns.setdefault(session, []).append(SealedTurn(*turn))
    return found
