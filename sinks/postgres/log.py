"""Appends decided events to the log, with the changes that they make."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.record import Change
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.rows import ChangeRow, LogRow, MemoryRow, PayloadRow
from mnemolog.sinks.postgres.subjects import Head

_COLUMN_TYPES = {
    "log": "uuid int8 bytea bytea timestamptz text text text text bytea bytea bytea",
    "payloads": "uuid int8 bytea bytea",
    "changes": "uuid uuid int8 int8 int4 text timestamptz bytea",
    "memories": "uuid uuid int4 int8 int4 text text text text[] text bytea bytea bytea uuid[]"
    " timestamptz timestamptz timestamptz timestamptz bytea bytea bytea",
}


class Indexed(NamedTuple):
    """A change, with what the indexes need of its record."""

    change: Change
    terms: bytes
    embedding_text: str | None


@dataclass(slots=True)
class Entry:
    """One decided event."""

    event_hash: bytes
    body_hash: bytes
    writer: Credential
    op: str
    recorded_at: datetime
    payload: bytes | None  # None for an event whose content must not be kept
    session_id: str | None
    outcome: dict[str, Any]  # an Outcome's fields, less its id
    changes: Sequence[Indexed] = ()
    redacts: Sequence[Change] = ()


class Logged(NamedTuple):
    body_hash: bytes
    position: int
    sealed: bytes

    def outcome(self, subject: Subject, event_id: str) -> Outcome:
        fields = orjson.loads(subject.open(self.sealed, f"outcome/{self.position}"))
        return Outcome(id=event_id, **fields)


def find_logged(
    connection: Connection, wanted: Sequence[tuple[str, bytes]]
) -> dict[tuple[str, bytes], Logged]:
    """Those of these (subject id, event hash) pairs that are decided."""
    parameters = ([subject for subject, _ in wanted], [hashed for _, hashed in wanted])
    found = connection.execute(queries("log")["outcomes"], parameters, binary=True)
    return {(subject, hashed): Logged(*rest) for subject, hashed, *rest in found}


class LogWriter:
    """Gathers rows for subjects whose heads the caller has locked, and writes them with COPY."""

    def __init__(self) -> None:
        self.log: list[LogRow] = []
        self.payloads: list[PayloadRow] = []
        self.changes: list[ChangeRow] = []
        self.memories: dict[tuple[str, str], MemoryRow] = {}
        self.redactions: defaultdict[tuple[str, str], list[int]] = defaultdict(list)

    def append(self, subject: Subject, head: Head, entry: Entry) -> list[int]:
        """Advances `head`. Gives the seq of each change."""
        head.log_position = position = head.log_position + 1
        payload = b""
        if entry.payload is not None:
            payload = subject.seal(entry.payload, f"payload/{position}")
            session = rows.session_hash(subject, entry.session_id)
            self.payloads.append(PayloadRow(subject.id, position, session, payload))
        digests = [hashlib.sha256(payload).digest()]
        seqs = []
        for change, terms, text in entry.changes:
            record = change.record
            head.memory_seq = head.seq = seq = head.seq + 1
            head.last_number = max(head.last_number, record.number)
            sealed = rows.seal_record(subject, record)
            row = ChangeRow(
                subject.id, record.id, seq, position, record.version, change.action, entry.recorded_at, sealed
            )
            self.changes.append(row)
            digests.append(row.digest())
            seqs.append(seq)
            if change.action != "backfilled":
                memory = rows.memory_row(subject, record, seq, sealed, terms, text)
                self.memories[subject.id, record.id] = memory
        for change in entry.redacts:
            self.redactions[subject.id, change.record.id].append(change.seq)
        logged = LogRow(
            subject.id,
            position,
            entry.event_hash,
            entry.body_hash,
            entry.recorded_at,
            entry.writer.id,
            entry.writer.agent,
            entry.op,
            entry.outcome["status"],
            subject.seal(orjson.dumps(entry.outcome), f"outcome/{position}"),
            b"".join(digests),
            b"",
        )
        head.chain_head = logged.link(head.chain_head)
        self.log.append(LogRow(*logged[:-1], head.chain_head))
        return seqs

    def write(self, connection: Connection, read_seqs: Mapping[tuple[str, str], int]) -> None:
        """`read_seqs` gives the seq at which each (subject id, memory id) was read for the decisions."""
        sql = queries("log")
        cursor = connection.cursor()
        replaced = [(*memory, read_seqs[memory]) for memory in self.memories if memory in read_seqs]
        if replaced:
            cursor.executemany(sql["retire_memories"], replaced)
            if cursor.rowcount != len(replaced):
                raise ServiceUnavailable("A memory changed while its subject was locked; deciding again.")
        copy_rows(connection, "log", self.log)
        copy_rows(connection, "payloads", self.payloads)
        copy_rows(connection, "changes", self.changes)
        copy_rows(connection, "memories", list(self.memories.values()))
        # After the copies, since an event of this batch may be among those redacted.
        for (subject, memory), seqs in self.redactions.items():
            cursor.execute(sql["redact"], {"subject": subject, "memory": memory, "seqs": seqs})
        if deleted := [
            (row.subject, row.number) for row in self.memories.values() if row.status == "deleted"
        ]:
            cursor.executemany(sql["drop_vectors"], deleted)


def copy_rows(connection: Connection, table: str, values: Sequence[tuple[Any, ...]]) -> None:
    if not values:
        return
    with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)".encode()) as copy:
        copy.set_types(_COLUMN_TYPES[table].split())
        for row in values:
            copy.write_row(row)


def save_offsets(connection: Connection, positions: Iterable[tuple[int, int]]) -> None:
    """Note that the records at these (partition, offset) pairs, and all before them, are decided."""
    ends = {partition: offset + 1 for partition, offset in sorted(positions)}
    connection.execute(queries("log")["save_offsets"], (list(ends), list(ends.values())))


def read_offsets(connection: Connection) -> dict[int, int]:
    return dict(connection.execute(queries("log")["offsets"]).fetchall())
