"""How records and log entries become rows: what is sealed, what is hashed, and the chain."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from mnemolog.schemas.access import audience_of
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject

NO_PAYLOAD = hashlib.sha256().digest()

_encode = msgspec.json.Encoder().encode
_decode_record = msgspec.json.Decoder(Record).decode


class LogRow(NamedTuple):
    subject: str
    position: int
    event_hash: bytes
    body_hash: bytes
    recorded_at: datetime
    credential: str
    agent: str
    op: str
    status: str
    outcome: bytes
    digests: bytes
    hash: bytes
    redacted_changes: list[int] | None = None
    redacted_payloads: list[int] | None = None

    def link(self, previous: bytes) -> bytes:
        """The chain's hash after this row: it covers every other column, and the hash before."""
        when = self.recorded_at.astimezone(UTC).isoformat(timespec="microseconds")
        header = (
            f"{self.subject} {self.position} {when} {self.credential} {self.agent} {self.op} {self.status}"
        )
        if self.redacted_changes is not None or self.redacted_payloads is not None:
            header += f" {self.redacted_changes} {self.redacted_payloads}"
        outcome = hashlib.sha256(self.outcome).digest()
        parts = (previous, self.event_hash, self.body_hash, outcome, header.encode(), b"\n", self.digests)
        return hashlib.sha256(b"".join(parts)).digest()


class PayloadRow(NamedTuple):
    subject: str
    position: int
    session_hash: bytes | None
    sealed: bytes

    def digest(self) -> bytes:
        return hashlib.sha256((self.session_hash or b"") + self.sealed).digest()


class ChangeRow(NamedTuple):
    subject: str
    memory_id: str
    seq: int
    position: int
    version: int
    action: str
    recorded_at: datetime
    sealed: bytes | None

    def digest(self) -> bytes:
        return hashlib.sha256(self.sealed or b"").digest()


def headers_digest(changes: Iterable[ChangeRow]) -> bytes:
    """Apart from the changes' own digests, so that it can be checked after a redaction."""
    headers = "\n".join([f"{c.memory_id} {c.seq} {c.version} {c.action}" for c in changes])
    return hashlib.sha256(headers.encode()).digest()


def digests_of(payload: PayloadRow | None, changes: Sequence[ChangeRow]) -> bytes:
    """The `digests` column of the log: of the payload, of the changes' headers, then of each change."""
    first = NO_PAYLOAD if payload is None else payload.digest()
    return b"".join([first, headers_digest(changes), *[change.digest() for change in changes]])


class MemoryRow(NamedTuple):
    subject: str
    id: str
    number: int
    seq: int
    version: int
    status: str
    kind: str
    scope: str
    audience: list[str]
    agent: str
    key_hash: bytes | None
    repeat_hash: bytes | None
    session_hash: bytes | None
    origins: list[str]
    time: datetime
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    text_hash: bytes | None
    terms: bytes
    sealed: bytes


def seal_record(subject: Subject, record: Record) -> bytes:
    return subject.seal(_encode(record), f"memory/{record.id}/{record.version}")


def open_record(subject: Subject, id: str, version: int, sealed: bytes) -> Record:
    """Opens the `sealed` column of `memories` or of `changes`."""
    return _decode_record(subject.open(sealed, f"memory/{id}/{version}"))


def key_hash(subject: Subject, key: str) -> bytes:
    return subject.hash("key", key)


def repeat_hash(subject: Subject, repeat_key: str) -> bytes:
    return subject.hash("repeat", repeat_key)


def session_hash(subject: Subject, session_id: str | None) -> bytes | None:
    return None if session_id is None else subject.hash("session", session_id)


def event_hash(subject: Subject, event_id: str) -> bytes:
    return subject.hash("event", event_id)


def body_hash(subject: Subject, fingerprint: str) -> bytes:
    return subject.hash("body", fingerprint)


def memory_row(
    subject: Subject, record: Record, seq: int, sealed: bytes, terms: bytes, embedding_text: str | None
) -> MemoryRow:
    return MemoryRow(
        subject.id,
        record.id,
        record.number,
        seq,
        record.version,
        record.status,
        record.kind,
        record.scope,
        audience_of(record.visibility, record.agent_id, record.shared_with),
        record.agent_id,
        None if record.key is None else key_hash(subject, record.key),
        None if record.repeat_key is None else repeat_hash(subject, record.repeat_key),
        session_hash(subject, record.session_id),
        list(record.origins),
        record.time,
        record.created_at,
        record.updated_at,
        record.expires_at,
        None if embedding_text is None else subject.hash("text", embedding_text),
        terms,
        sealed,
    )
