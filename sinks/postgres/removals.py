"""What partial erasures and plain deletions need of Postgres."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from mnemolog.schemas.erasure import Deletion
from mnemolog.schemas.record import Change
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.chains import FIRST
from mnemolog.sinks.postgres.database import Connection, array, queries
from mnemolog.sinks.postgres.reads import scan_reads

_PAGE = 2_000


class Barrier(NamedTuple):
    tenant: str
    subject: str | None
    session_hash: bytes | None
    agent: str | None
    before: datetime


class PlacedChange(NamedTuple):
    """A change, with the place in the log of the event that made it."""

    position: int
    seq: int
    version: int
    change: Change | None  # None if it is redacted


class Taken(NamedTuple):
    id: str
    number: int
    deleted: bool  # or only changed


class Rewrite(NamedTuple):
    """Of Milvus Lite's files with a subject's rows, for the deletions up to a position of its log."""

    subject: str
    position: int


def _session(deletion: Deletion) -> bytes | None:
    return bytes.fromhex(deletion.session_hash) if deletion.session_hash else None


def add_barrier(connection: Connection, deletion: Deletion) -> None:
    what = (deletion.subject, _session(deletion), deletion.agent_id, deletion.requested_at)
    connection.execute(queries("removals")["add_barrier"], (deletion.id, deletion.tenant, *what))


def read_barriers(connection: Connection, tenants: Mapping[str, str]) -> list[Barrier]:
    """Those that bear on these subjects (id to tenant)."""
    found = connection.execute(queries("removals")["barriers"], (array(tenants), list(set(tenants.values()))))
    return [Barrier(*row) for row in found]


def written_to(connection: Connection, subjects: Sequence[str], agent: str, until: datetime) -> list[str]:
    found = connection.execute(queries("removals")["written_to"], (list(subjects), agent, until))
    return [id for (id,) in found]


def payloads_of(connection: Connection, deletion: Deletion, subject: str, before: int) -> list[int]:
    """The positions of the session's or the agent's events whose payloads are still there."""
    parameters = {
        "subject": subject,
        "before": before,
        "session": _session(deletion),
        "agent": deletion.agent_id,
    }
    return [position for (position,) in connection.execute(queries("removals")["payloads"], parameters)]


def knows_session(connection: Connection, subject: Subject, session_id: str) -> bool:
    """Whether it has events, or has been erased."""
    parameters = {"subject": subject.id, "session": rows.session_hash(subject, session_id)}
    [(known,)] = connection.execute(queries("removals")["knows_session"], parameters)
    return bool(known)


def positions_of_agent(connection: Connection, subject: str, agent: str, before: int) -> list[int]:
    found = connection.execute(queries("removals")["positions_of_agent"], (subject, agent, before))
    return [position for (position,) in found]


def scan_histories(
    connection: Connection, subject: Subject, start: str = FIRST
) -> Iterator[tuple[str, list[PlacedChange]]]:
    """Each memory's id, with all of its changes, in order of id from `start`."""

    def scan() -> Iterator[tuple[Any, ...]]:
        parameters = {"subject": subject.id, "memory": start, "seq": 0, "limit": _PAGE}
        while page := connection.execute(queries("removals")["changes"], parameters, binary=True).fetchall():
            yield from page
            parameters |= {"memory": page[-1][0], "seq": page[-1][1]}

    for id, found in groupby(scan(), key=lambda row: row[0]):
        history = []
        for _, seq, position, version, action, sealed in found:
            change = sealed and Change(action, rows.open_record(subject, id, version, sealed), seq)
            history.append(PlacedChange(position, seq, version, change))
        yield id, history


def note_removal(
    connection: Connection, id: str, subject: str, memories: Iterable[str], position: int, deleted: int
) -> None:
    """Adds to the erasure's account the log's entry at `position`, which deleted so many memories."""
    sql, touched = queries("removals"), list(memories)
    connection.execute(sql["drop_stale_vectors"], {"subject": subject, "memories": touched})
    [(redacted,)] = connection.execute(sql["redacted_at"], (subject, position))
    connection.execute(sql["note"], (id, subject, touched, deleted + redacted))


def drop_session_rows(connection: Connection, deletion: Deletion, subject: Subject) -> int:
    """The queries that were asked in a conversation session are part of it. Gives the number of rows."""
    if (session := _session(deletion)) is None:
        return 0
    ids = [
        read.id
        for read in scan_reads(connection, subject)
        if read.time <= deletion.requested_at
        and rows.session_hash(subject, read.seen.request.get("session_id")) == session
    ]
    parameters = {"subject": subject.id, "reads": ids, "session": session}
    [(count,)] = connection.execute(queries("removals")["drop_session_rows"], parameters)
    return int(count)


def count_removed(connection: Connection, id: str, subject: str) -> int | None:
    row = connection.execute(queries("removals")["read"], (id, subject)).fetchone()
    return row[0] if row else None


def read_taken(connection: Connection, id: str, subject: str) -> list[Taken]:
    return sorted({Taken(*row) for row in connection.execute(queries("removals")["memories"], (id, subject))})


def claim_rewrites(connection: Connection, limit: int) -> list[Rewrite]:
    return [Rewrite(*row) for row in connection.execute(queries("removals")["claim_rewrites"], (limit,))]


def finish_rewrites(connection: Connection, rewrites: Iterable[Rewrite]) -> None:
    connection.cursor().executemany(queries("removals")["finish_rewrite"], rewrites)
