"""The record of each read: who asked what, and which versions came back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from mnemolog.schemas.access import Credential
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.database import Connection, queries

_PAGE = 2_000


class Seen(msgspec.Struct, frozen=True, omit_defaults=True):
    """The sealed part of a read. It names versions, and copies no memory."""

    request: dict[str, Any]
    versions: list[tuple[str, int]]
    context: list[tuple[str, int]] = []  # what a recall's context gave besides its results
    tenants: list[tuple[str, int]] = []  # in a user's row, all that it gave of the tenant's own
    # The results that a recall's context did not give. None for any other read, and before this was recorded.
    left_out: list[tuple[str, int]] | None = None
    in_users_row: bool = False  # the tenant's own row, which a user's row repeats


@dataclass(frozen=True, slots=True)
class Read:
    subject: Subject
    id: str
    time: datetime
    reader: Credential
    seen: Seen
    op: str = "recall"


class StoredRead(NamedTuple):
    time: datetime
    id: str
    credential: str
    agent: str
    op: str
    seen: Seen


def add_reads(connection: Connection, reads: Sequence[Read]) -> None:
    """It takes no lock, so a read never waits for ingest. See `drop_late_reads`."""
    for read in reads:
        connection.execute(queries("reads")["add"], _row(read))


def drop_late_reads(connection: Connection, subject_ids: Sequence[str]) -> None:
    """For erased subjects, once no process has their keys: a row may have been committed after the purge."""
    connection.execute(queries("reads")["drop_late"], (list(subject_ids),))


def find_read(connection: Connection, tenant: str, id: str) -> dict[str, bytes]:
    """The sealed part for each subject that the recall read."""
    return dict(connection.execute(queries("reads")["by_id"], (id, tenant)).fetchall())


def open_seen(subject: Subject, id: str, sealed: bytes) -> Seen:
    return msgspec.json.decode(subject.open(sealed, f"read/{id}"), type=Seen)


def scan_reads(connection: Connection, subject: Subject) -> Iterator[StoredRead]:
    """Oldest first."""
    parameters = {"subject": subject.id, "time": datetime.fromtimestamp(0, UTC), "id": "0" * 32}
    while page := connection.execute(
        queries("reads")["of_subject"], parameters | {"limit": _PAGE}
    ).fetchall():
        for time, id, credential, agent, op, sealed in page:
            yield StoredRead(time, id, credential, agent, op, open_seen(subject, id, sealed))
        parameters |= {"time": time, "id": id}


def blank_reads(connection: Connection, subject: Subject, ids: Sequence[str], fields: Sequence[str]) -> None:
    """Empties these fields of the requests. Who asked, when, and what came back all stay."""
    sql = queries("reads")
    for id, sealed in connection.execute(sql["sealed"], (subject.id, list(ids))).fetchall() if ids else ():
        seen = open_seen(subject, id, sealed)
        request = seen.request | {name: "" for name in fields if name in seen.request} | {"blanked": True}
        blank = msgspec.json.encode(msgspec.structs.replace(seen, request=request))
        connection.execute(sql["reseal"], (subject.seal(blank, f"read/{id}"), id, subject.id))


def terms_in_use(
    connection: Connection, subject_id: str, hashes: Iterable[bytes], *, but: Sequence[str]
) -> list[bytes]:
    """Those of these keyword hashes that a memory has, `but` for the memories with these ids."""
    parameters = {"subject": subject_id, "terms": list(hashes), "but": list(but)}
    found = connection.execute(queries("reads")["terms_in_use"], parameters) if parameters["terms"] else ()
    return [term for (term,) in found]


def subjects_with_reads(connection: Connection) -> list[str]:
    return [id for (id,) in connection.execute(queries("reads")["subjects"])]


def redacting_outcomes(connection: Connection, subject: Subject) -> list[dict[str, Any]]:
    found = connection.execute(queries("reads")["redacting_outcomes"], (subject.id,))
    return [msgspec.json.decode(subject.open(sealed, f"outcome/{position}")) for position, sealed in found]


def note_feedback(connection: Connection, subject_id: str, id: str, used: int, wrong: int) -> None:
    connection.execute(queries("reads")["note_feedback"], (used, wrong, id, subject_id))


def _row(read: Read) -> tuple[object, ...]:
    sealed = read.subject.seal(msgspec.json.encode(read.seen), f"read/{read.id}")
    return (
        read.subject.id,
        read.id,
        read.time,
        read.reader.id,
        read.reader.agent,
        len(read.seen.versions),
        sealed,
        read.subject.tenant,
        read.op,
        read.subject.id,
    )
