"""Opens a record of the events topic, and proves who sent it."""

from dataclasses import dataclass

from mnemolog.schemas.access import SYSTEM, Credential
from mnemolog.schemas.envelope import SERVICE_LEASE, Entry, Envelope, UnreadableEnvelope
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.kafka import Incoming
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.credentials import system_credential


@dataclass(frozen=True, slots=True)
class Opened:
    record: Incoming
    subject: Subject
    writer: Credential
    entries: list[Entry]


@dataclass(frozen=True, slots=True)
class Unreadable:
    record: Incoming
    cause: str
    detail: str
    subject: Subject | None = None


def open_record(keyring: Keyring, record: Incoming) -> Opened | Unreadable | None:
    """None if its subject is erased. A keyring that is away raises, and the record is retried."""
    subject = None
    try:
        envelope = Envelope.read(record.value)
        if not keyring.root.issued(envelope.subject):
            raise UnreadableEnvelope("unknown_subject", "this keyring never made the envelope's subject")
        subject = keyring.subjects.by_id(envelope.subject)
        if subject is None:
            return None
        entries = envelope.open(subject.write_key(envelope.credential, envelope.lease))
        writer = _writer(keyring, envelope, subject, record)
        if envelope.lease != SERVICE_LEASE and any(entry.command is not None for entry in entries):
            raise UnreadableEnvelope("not_permitted", "only the service may send commands")
    except UnreadableEnvelope as error:
        return Unreadable(record, error.cause, str(error), subject)
    return Opened(record, subject, writer, entries)


def _writer(keyring: Keyring, envelope: Envelope, subject: Subject, record: Incoming) -> Credential:
    if envelope.credential == SYSTEM:
        return system_credential(subject.tenant)
    writer = keyring.credentials.get(envelope.credential)
    if writer is None or writer.tenant != subject.tenant:
        raise UnreadableEnvelope("unknown_credential", "the subject's tenant has no such API key")
    if writer.revoked_at is not None and record.offset >= (writer.revoked_offsets or {}).get(
        record.partition, 0
    ):
        raise UnreadableEnvelope("revoked", "it was sent after its API key was revoked")
    return writer
