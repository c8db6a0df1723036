"""Appends decided events to the log, with the changes that they make, and publishes them to Kafka.

A batch is published as one wide message, with no keyword hashes.
"""

import base64
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
import orjson

from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.record import Change
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, array, queries
from mnemolog.sinks.postgres.rows import ChangeRow, LogRow, MemoryRow, PayloadRow
from mnemolog.sinks.postgres.subjects import SubjectRow
from mnemolog.sinks.postgres.working_set import note_origins

# Up to this many changes and entries go in one statement. COPY is cheaper by the row, but takes three
# round trips a table.
_FEW_ROWS = 24
_COLUMN_TYPES = {
    "log": "uuid int8 bytea bytea timestamptz text text text text bytea bytea bytea int8[] int8[]",
    "payloads": "uuid int8 bytea bytea",
    "changes": "uuid uuid int8 int8 int4 text timestamptz bytea",
    "memories": "uuid uuid int4 int8 int4 text text text text[] text bytea bytea bytea uuid[]"
    " timestamptz timestamptz timestamptz timestamptz bytea bytea bytea",
}

_FORMAT = b"\x01"
_FRAGMENT = struct.Struct(">16sii")  # as the SQL function `publish` writes it


class LogEntry(msgspec.Struct, array_like=True, gc=False):
    """A row of the log, with the rows that its digests cover."""

    tenant: str
    row: LogRow
    payload: PayloadRow | None
    changes: list[ChangeRow]


class TableRow(msgspec.Struct):
    """A row of one of the small tables, as the trigger `publish_row` writes it."""

    table: str
    deleted: bool
    row: str


class _Content(msgspec.Struct):
    content: str


class _Message(msgspec.Struct):
    message: _Content


encode = msgspec.msgpack.Encoder().encode
_decode_entries = msgspec.msgpack.Decoder(list[LogEntry]).decode
_decode_message = msgspec.json.Decoder(_Message).decode


def publish(connection: Connection, entries: list[LogEntry]) -> None:
    """They reach the log topic if, and in the order in which, the transaction commits."""
    if entries:
        connection.execute(queries("log")["publish"], (message_of(entries),))


def message_of(entries: list[LogEntry]) -> bytes:
    return _FORMAT + encode(entries)


def read_published(values: Iterable[bytes | None]) -> Iterator[LogEntry | TableRow]:
    """The content of the log topic's records. A partial or unreadable message shows later, as a gap."""
    waiting: defaultdict[bytes, dict[int, bytes]] = defaultdict(dict)
    for value in values:
        try:
            fragment = base64.b64decode(_decode_message(value or b"").message.content)
            id, number, count = _FRAGMENT.unpack_from(fragment)
            waiting[id][number] = fragment[_FRAGMENT.size :]
            if len(waiting[id]) == count:
                yield from _decoded(b"".join(part for _, part in sorted(waiting.pop(id).items())))
        except (ValueError, struct.error, msgspec.DecodeError):
            continue


def _decoded(content: bytes) -> Iterable[LogEntry | TableRow]:
    if content.startswith(b"{"):
        return [msgspec.json.decode(content, type=TableRow)]
    if content.startswith(_FORMAT):
        return _decode_entries(content[1:])
    raise SetupRequired("The log topic has a message of a newer format: upgrade mnemolog to read it.")


@dataclass(slots=True)
class NewEntry:
    """One decided event."""

    event_hash: bytes
    body_hash: bytes
    writer: Credential
    op: str
    recorded_at: datetime
    payload: bytes | None  # None for an event whose content must not be kept
    session_id: str | None
    outcome: dict[str, Any]  # an Outcome's fields, less its id
    changes: Sequence[Change] = ()
    redacts: Sequence[Change] = ()
    redacts_payloads: Sequence[int] = ()  # by position, beside those of `redacts`

    @property
    def takes_content(self) -> bool:
        return bool(self.redacts or self.redacts_payloads)


class Logged(NamedTuple):
    body_hash: bytes
    position: int
    sealed: bytes
    agent: str

    def outcome(self, subject: Subject, event_id: str) -> Outcome:
        fields = orjson.loads(subject.open(self.sealed, f"outcome/{self.position}"))
        return Outcome(id=event_id, **fields)


def find_logged(
    connection: Connection, wanted: Sequence[tuple[str, bytes]]
) -> dict[tuple[str, bytes], Logged]:
    """Those of these (subject id, event hash) pairs that are decided."""
    if not wanted:
        return {}
    parameters = (array(subject for subject, _ in wanted), array(hashed for _, hashed in wanted))
    found = connection.execute(queries("log")["outcomes"], parameters, binary=True)
    return {(subject, hashed): Logged(*rest) for subject, hashed, *rest in found}


def read_notices(notices: Iterable[str]) -> dict[tuple[str, bytes], Logged]:
    """What `find_logged` would give for the entries that these notices of `save_offsets` bring."""
    whole = (fields for notice in notices if len(fields := notice.split(" ")) == 6)
    return {
        (subject, bytes.fromhex(event)): Logged(
            bytes.fromhex(body), int(position), bytes.fromhex(sealed), agent
        )
        for subject, event, body, position, sealed, agent in whole
    }


class LogWriter:
    """Gathers rows for subjects whose rows the caller has locked, and writes them."""

    def __init__(self) -> None:
        self._appended: list[tuple[Subject, SubjectRow, NewEntry, LogEntry]] = []
        self.memories: dict[tuple[str, str], MemoryRow] = {}

    def append(
        self,
        subject: Subject,
        subject_row: SubjectRow,
        entry: NewEntry,
        indexed: Sequence[tuple[bytes, str | None]],
    ) -> None:
        """Advances `subject_row`, but for its hash, which `write` sets.

        `indexed` has each change's packed terms, and the text behind its vector.
        """
        subject_row.log_position = position = subject_row.log_position + 1
        payload = None
        if entry.payload is not None:
            sealed = subject.seal(entry.payload, f"payload/{position}")
            payload = PayloadRow(subject.id, position, rows.session_hash(subject, entry.session_id), sealed)
        changes, when = [], entry.recorded_at
        for change, (terms, text) in zip(entry.changes, indexed, strict=True):
            record = change.record
            subject_row.memory_seq = subject_row.seq = seq = subject_row.seq + 1
            subject_row.last_number = max(subject_row.last_number, record.number)
            sealed = rows.seal_record(subject, record)
            changes.append(
                ChangeRow(subject.id, record.id, seq, position, record.version, change.action, when, sealed)
            )
            if change.action != "backfilled":
                memory = rows.memory_row(subject, record, seq, sealed, terms, text)
                self.memories[subject.id, record.id] = memory
        logged = LogRow(
            subject.id,
            position,
            entry.event_hash,
            entry.body_hash,
            when,
            entry.writer.id,
            entry.writer.agent,
            entry.op,
            entry.outcome["status"],
            subject.seal(orjson.dumps(entry.outcome), f"outcome/{position}"),
            rows.digests_of(payload, changes),
            b"",
        )
        self._appended.append(
            (subject, subject_row, entry, LogEntry(subject.tenant, logged, payload, changes))
        )

    def write(self, connection: Connection, read_seqs: Mapping[tuple[str, str], int]) -> None:
        """`read_seqs` gives the seq at which each (subject id, memory id) was read for the decisions."""
        sql = queries("log")
        cursor = connection.cursor()
        replaced = [(*memory, read_seqs[memory]) for memory in self.memories if memory in read_seqs]
        if replaced:
            cursor.executemany(sql["retire_memories"], replaced)
            if cursor.rowcount != len(replaced):
                raise ServiceUnavailable("A memory changed while its subject was locked; deciding again.")
        logged, memories = [each for *_, each in self._appended], list(self.memories.values())
        few = 0 < sum(1 + len(each.changes) for each in logged) <= _FEW_ROWS
        if few and not any(entry.takes_content for _, _, entry, _ in self._appended):
            self._chain(connection)
            _insert_and_publish(connection, logged, memories)
        else:
            copy_contents(connection, logged)
            copy_rows(connection, "memories", memories)
            # After the copies, since an event of this batch may be among those redacted. The log comes
            # last, since its hashes cover what was.
            self._chain(connection)
            copy_rows(connection, "log", [each.row for each in logged])
            publish(connection, logged)
        note_origins(connection, ((s.id, c.record) for s, _, e, _ in self._appended for c in e.changes))
        if deleted := [(row.subject, row.number) for row in memories if row.status == "deleted"]:
            cursor.executemany(sql["drop_vectors"], deleted)

    def _chain(self, connection: Connection) -> None:
        """Carries out the entries' redactions, and gives each row its hash."""
        for subject, subject_row, entry, each in self._appended:
            row = _redact(connection, subject, entry, each.row) if entry.takes_content else each.row
            subject_row.chain_head = row.link(subject_row.chain_head)
            each.row = LogRow(*row[:-3], subject_row.chain_head, *row[-2:])


def copy_contents(connection: Connection, entries: Sequence[LogEntry]) -> None:
    for table, values in _contents(entries).items():
        copy_rows(connection, table, values)


def _contents(entries: Sequence[LogEntry]) -> dict[str, Sequence[tuple[Any, ...]]]:
    """The rows that the log's digests cover, by table."""
    return {
        "payloads": [entry.payload for entry in entries if entry.payload],
        "changes": [change for entry in entries for change in entry.changes],
    }


def copy_rows(connection: Connection, table: str, values: Sequence[tuple[Any, ...]]) -> None:
    if not values:
        return
    with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)".encode()) as copy:
        copy.set_types(_COLUMN_TYPES[table].split())
        for row in values:
            copy.write_row(row)


def _insert_and_publish(
    connection: Connection, entries: list[LogEntry], memories: Sequence[MemoryRow]
) -> None:
    """In one statement, for a few entries."""
    tables = _contents(entries) | {"memories": memories, "log": [entry.row for entry in entries]}
    parameters = {
        table: orjson.dumps(rows, _as_json, orjson.OPT_PASSTHROUGH_DATETIME).decode()
        for table, rows in tables.items()
    }
    connection.execute(queries("log")["append"], parameters | {"message": message_of(entries)})


def _as_json(value: Any) -> object:
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()  # Postgres reads no offset beyond 16 hours
    return value._asdict()


def _redact(connection: Connection, subject: Subject, entry: NewEntry, row: LogRow) -> LogRow:
    """Takes the content out, and gives the log's row with what went."""
    parameters = {
        "subject": subject.id,
        "memories": [change.record.id for change in entry.redacts],
        "seqs": [change.seq for change in entry.redacts],
        "positions": list(entry.redacts_payloads),
    }
    positions = [position for (position,) in connection.execute(queries("log")["redact"], parameters)]
    if entry.redacts:
        connection.execute(queries("log")["rewrite_milvus_later"], (subject.id, row.position))
    seqs = sorted({change.seq for change in entry.redacts})
    return row._replace(redacted_changes=seqs, redacted_payloads=sorted(positions))


def save_offsets(
    connection: Connection, positions: Iterable[tuple[int, int]], subject_ids: Iterable[str] = ()
) -> None:
    """Note that the records at these (partition, offset) pairs, and all before them, are decided.

    Those who wait for an outcome of these subjects are woken once the transaction commits.
    """
    ends = {partition: offset + 1 for partition, offset in sorted(positions)}
    connection.execute(
        queries("log")["save_offsets"], (array(ends), array(ends.values()), array(subject_ids))
    )


def read_offsets(connection: Connection) -> dict[int, int]:
    return dict(connection.execute(queries("log")["offsets"]).fetchall())
