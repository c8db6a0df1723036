"""Everything that is held about one person, as JSON Lines."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import orjson

from mnemolog.compliance.audit.read_audit import ReadAudit
from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.event import new_id
from mnemolog.schemas.portability import Header
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.cache.session_state import SessionStateCache
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.postgres.memories import scan_memories
from mnemolog.sinks.postgres.portability import export_log, redacted_since
from mnemolog.sinks.postgres.reads import Read, Seen, scan_reads
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.stores import Stores

Lines = Iterable[dict[str, Any]]


def export_user(
    stores: Stores, audit: ReadAudit, states: SessionStateCache, auditor: Credential, user_id: str
) -> Iterator[bytes]:
    """An outage raises before the first byte. After it, a fault ends the lines with an `error`."""
    now = datetime.now(UTC)
    subject = stores.keyring.subjects.find(auditor.tenant, user_id)
    row = _live_head(stores, subject) if subject else None
    header = Header(id=new_id(), tenant=auditor.tenant, user_id=user_id if row else None, exported_at=now)
    if subject is None or row is None:
        return _framed(header, ())
    audit.flush()
    record_act(stores.database, auditor, "subject.export", subject=subject.id, export=header.id)
    return _framed(header, _pages(stores, audit, states, auditor, subject, row, header.id))


def _framed(header: Header, pages: Iterable[Lines]) -> Iterator[bytes]:
    yield header.model_dump_json().encode() + b"\n"
    count = 1
    try:
        for page in pages:
            lines = [orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in page]
            count += len(lines)
            yield b"".join(lines)
        last = {"type": "end", "lines": count}
    except ServiceUnavailable as error:
        last = {"type": "error", "detail": str(error)}
    yield orjson.dumps(last, option=orjson.OPT_APPEND_NEWLINE)


def _pages(
    stores: Stores,
    audit: ReadAudit,
    states: SessionStateCache,
    auditor: Credential,
    subject: Subject,
    row: SubjectRow,
    id: str,
) -> Iterator[Lines]:
    """A slow reader holds no connection, and gets no page that was read after a deletion began."""
    seen: list[tuple[str, int]] = []
    try:
        for page in _contents(stores, states, subject, row, seen):
            _require_unchanged(stores, subject, row)
            yield page
    finally:
        audit.add(Read(subject, id, datetime.now(UTC), auditor, Seen({}, seen), "export"))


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
            | {"request": read.seen.request, "versions": read.seen.versions}
            for read in scan_reads(connection, subject)
        ]
    yield reads
    yield [{"type": "state", "state": state} for state in states.all(subject)]


def _live_head(stores: Stores, subject: Subject) -> SubjectRow | None:
    with stores.database.connection() as connection:
        row = read_subjects(connection, [subject.id]).get(subject.id)
    return row if row and row.fenced_at is None else None


def _require_unchanged(stores: Stores, subject: Subject, row: SubjectRow) -> None:
    with stores.database.connection() as connection:
        redacted = redacted_since(connection, subject.id, row.log_position)
    if redacted or _live_head(stores, subject) is None:
        raise ServiceUnavailable("Something of this user's was deleted during the export; export again.")
