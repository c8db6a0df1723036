"""Opens a record of the events topic, and proves who sent it."""

from dataclasses import dataclass

from mnemolog.schemas.access import SYSTEM, Credential
from mnemolog.schemas.envelope import SERVICE_LEASE, Entry, Envelope, UnreadableEnvelope
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.credentials import system_credential
from mnemolog.sinks.keyring.subjects import reaches


@dataclass(frozen=True, slots=True)
class Opened:
    record: KafkaMessage
    subject: Subject
    writer: Credential
    entries: list[Entry]


@dataclass(frozen=True, slots=True)
class UnreadableRecord:
    record: KafkaMessage
    cause: str
    detail: str
    subject: Subject | None = None
    refused_ids: tuple[str, ...] = ()  # of its events, if it opened and its API key was refused


def open_record(keyring: Keyring, record: KafkaMessage) -> Opened | UnreadableRecord | None:
    """None if its subject is erased. A keyring that is unavailable raises, and the record is retried."""
    if record.key is None and record.value == b"":  # See `send_fillers`.
        return None
    subject, entries = None, []
    try:
        envelope = Envelope.read(record.value)
        if not keyring.root.issued(envelope.subject):
            raise UnreadableEnvelope("unknown_subject", "this keyring never made the envelope's subject")
        subject = keyring.subjects.by_id(envelope.subject)
        if subject is None:
            return None
        entries = envelope.open(subject.write_key(envelope.credential, envelope.lease))
        writer = _writer(keyring, envelope, subject, record)
        if refusal := _refusal(keyring, envelope, subject, writer, entries):
            raise UnreadableEnvelope("not_permitted", refusal)
    except UnreadableEnvelope as error:
        ids = ((entry.event or {}).get("id") for entry in entries)
        refused = tuple(id for id in ids if isinstance(id, str))
        return UnreadableRecord(record, error.cause, str(error), subject, refused)
    return Opened(record, subject, writer, entries)


def _refusal(
    keyring: Keyring, envelope: Envelope, subject: Subject, writer: Credential, entries: list[Entry]
) -> str | None:
    """The service checks all this before it grants a lease, but a record need not have come through it."""
    if envelope.lease != SERVICE_LEASE and any(entry.command is not None for entry in entries):
        return "only the service may send commands"
    if not writer.may("write") and any(entry.command is None for entry in entries):
        return f"a key with the role {writer.role} may not write"
    if not reaches(keyring.root, writer, subject.tenant, subject.user_id):
        return "its API key is limited to another user"
    return None


def _writer(keyring: Keyring, envelope: Envelope, subject: Subject, record: KafkaMessage) -> Credential:
    if envelope.credential == SYSTEM:
        return system_credential(subject.tenant)
    writer = keyring.credentials.get(envelope.credential)
    if writer is None or writer.tenant != subject.tenant:
        raise UnreadableEnvelope("unknown_credential", "the subject's tenant has no such API key")
    # What the service sealed it had authenticated and may have acknowledged, so that always counts.
    past_the_end = record.offset >= (writer.revoked_offsets or {}).get(record.partition, 0)
    if writer.revoked_at is not None and past_the_end and envelope.lease != SERVICE_LEASE:
        raise UnreadableEnvelope("revoked", "it was sent after its API key was revoked")
    return writer
