"""Everything that is stored about one person, as JSON Lines."""

import re
from collections.abc import Generator, Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import orjson

from mnemolog.compliance.audit.read_audit import ReadAudit
from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.event import new_id
from mnemolog.schemas.portability import MAX_LINE_BYTES, Header, short_lines
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.cache.session_state import SessionStateCache
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.postgres.in_flight import TextDeleted
from mnemolog.sinks.postgres.memories import scan_memories
from mnemolog.sinks.postgres.portability import export_log
from mnemolog.sinks.postgres.reads import Read, Seen, scan_reads
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.stores import Stores

_CHUNK_BYTES = 64 * 1024
# JSON allows these unescaped, but a terminal obeys them, and some readers split lines at them.
_CONTROL = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

Lines = Iterable[dict[str, Any]]


def export_user(
    stores: Stores, audit: ReadAudit, states: SessionStateCache, auditor: Credential, user_id: str
) -> Generator[bytes, None, None]:
    """The caller must close it, or erasures may wait for it.

    An outage raises before the first byte. After it, a fault ends the lines with an `error`.
    """
    now = datetime.now(UTC)
    subject = stores.keyring.subjects.find(auditor.tenant, user_id)
    row = _live_row(stores, subject) if subject else None
    header = Header(id=new_id(), tenant=auditor.tenant, user_id=user_id if row else None, exported_at=now)
    if subject is None or row is None:
        return (_line(fields) for fields in (header.model_dump(mode="json"), {"type": "end", "lines": 1}))
    record_act(stores.database, auditor, "subject.export", subject=subject.id, export=header.id)

    def stream() -> Generator[bytes, None, None]:
        seen: list[tuple[str, int]] = []
        try:
            yield from _framed(stores, row, header, _contents(stores, states, subject, row, seen))
        finally:
            audit.add(Read(subject, header.id, datetime.now(UTC), auditor, Seen({}, seen), "export"))

    return stream()


def _framed(stores: Stores, row: SubjectRow, header: Header, pages: Iterable[Lines]) -> Iterator[bytes]:
    """A slow reader keeps no connection and delays no erasure, and gets nothing more after a deletion."""
    yield _line(header.model_dump(mode="json"))
    count = 1
    try:
        for lines in _chunks(pages):
            # The server waits here for the reader to catch up, so that it takes the next chunk at once.
            yield b""
            with stores.in_flight.leaving([row]):
                yield b"".join(lines)
            count += len(lines)
        last = {"type": "end", "lines": count}
    except TextDeleted:
        last = {
            "type": "error",
            "detail": "Something was deleted during the export; export again.",
        }
    except ServiceUnavailable as error:
        last = {"type": "error", "detail": str(error)}
    yield _line(last)


def _chunks(pages: Iterable[Lines]) -> Iterator[list[bytes]]:
    """Ends with one that may be empty, so that a deletion during the last page is noticed too."""
    chunk, size = list[bytes](), 0
    for page in pages:
        for line in chain.from_iterable(map(_lines, page)):
            chunk.append(line)
            if (size := size + len(line)) >= _CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
    yield chunk


def _lines(fields: dict[str, Any]) -> Iterable[bytes]:
    line = _line(fields)
    return [line] if len(line) <= MAX_LINE_BYTES else map(_line, short_lines(fields))


def _line(fields: dict[str, Any]) -> bytes:
    line = orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE).decode()
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", line).encode()


def _contents(
    stores: Stores, states: SessionStateCache, subject: Subject, row: SubjectRow, seen: list[tuple[str, int]]
) -> Iterator[Lines]:
    database, now, after = stores.database, stores.policies.now(subject.tenant), 0
    while True:
        with database.connection() as connection:
            records = next(scan_memories(connection, subject, None, after=after), [])
        if not records:
            break
        after = records[-1].number
        seen += ((record.id, record.version) for record in records)
        memories = (record.public(subject.user_id, now) for record in records)
        yield [{"type": "memory", "memory": memory.model_dump(mode="json")} for memory in memories]
    yield from export_log(database, subject, row.log_position)
    with database.connection() as connection:
        reads = [
            {"type": "read", "id": read.id, "time": read.time, "agent_id": read.agent, "op": read.op}
            | {"request": read.seen.request, "versions": read.seen.versions + read.seen.context}
            for read in scan_reads(connection, subject)
        ]
    yield reads
    yield [{"type": "state", "state": state} for state in states.all(subject)]


def _live_row(stores: Stores, subject: Subject) -> SubjectRow | None:
    with stores.database.connection() as connection:
        row = read_subjects(connection, [subject.id]).get(subject.id)
    return row if row and row.fenced_at is None else None
