"""The sealed envelope: one record of the events topic, holding a list of one subject's events."""

import base64
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import orjson
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import Field, TypeAdapter, ValidationError

from mnemolog.schemas.event import Moment
from mnemolog.schemas.fields import MAX_ID_CHARS, Request, describe
from mnemolog.schemas.lease import Lease
from mnemolog.schemas.sealing import NONCE_BYTES, SUITE
from mnemolog.schemas.topics import KafkaRecord, cloud_event

EVENTS_TYPE = "mnemolog.events.v1"
# A record holds one entry of any allowed size, or several within these. Base64 adds a third, and
# Kafka's default limit is 1 MB.
MAX_ENVELOPE_BYTES = 256 * 1024
MAX_ENVELOPE_ENTRIES = 250
# The lease under which the service and the processors seal. It is never given to a producer.
SERVICE_LEASE = "service"

HexId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.@-]{1,64}$")]


class UnreadableEnvelope(Exception):
    """A record that no retry will open as things stand. `cause` is a short, stable word."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


class Entry(Request):
    """An event, or a command of the service's (a patch, a deletion), with the time it was emitted."""

    emitted_at: Moment
    event: dict[str, Any] | None = None
    command: dict[str, Any] | None = None

    @property
    def fields(self) -> dict[str, Any]:
        return (self.event if self.command is None else self.command) or {}

    @property
    def id(self) -> str | None:
        id = self.fields.get("id")
        return id if isinstance(id, str) and 0 < len(id) <= MAX_ID_CHARS else None


_ENTRIES = TypeAdapter(Annotated[list[Entry], Field(max_length=MAX_ENVELOPE_ENTRIES)])


class Envelope(Request):
    version: Literal[1]
    suite: Literal["A256GCM-HKDF-SHA256"]
    generation: int = Field(description="The generation of the subject's key.")
    tenant: Token
    subject: HexId
    credential: Token
    lease: Token
    sealed: str = Field(description="Base64 of the nonce, then the AES-GCM ciphertext of a list of entries.")

    @classmethod
    def read(cls, value: bytes | None) -> "Envelope":
        try:
            return cls.model_validate_json(value or b"")
        except ValidationError:
            raise UnreadableEnvelope("not_sealed", "the record is not a version 1 envelope") from None

    def open(self, write_key: bytes) -> list[Entry]:
        binding = _binding(self.generation, self.tenant, self.subject, self.credential, self.lease)
        try:
            raw = base64.b64decode(self.sealed, validate=True)
            plain = AESGCM(write_key).decrypt(raw[:NONCE_BYTES], raw[NONCE_BYTES:], binding)
        except (InvalidTag, ValueError):
            raise UnreadableEnvelope("broken_seal", "the envelope does not open with its write key") from None
        try:
            return _ENTRIES.validate_python(orjson.loads(plain))
        except orjson.JSONDecodeError:
            raise UnreadableEnvelope("malformed", "the sealed content is not JSON") from None
        except ValidationError as error:
            # Field names from inside the seal stay out of the cause, which is stored in the clear.
            causes = [found | {"loc": ()} for found in error.errors(include_input=False)]
            raise UnreadableEnvelope("malformed", f"bad list of entries: {describe(causes)}") from None


def entry(encoded: bytes, emitted_at: datetime, field: Literal["event", "command"] = "event") -> bytes:
    """The entry for an event that `Event.encode` has encoded."""
    stamp = emitted_at.astimezone(UTC).isoformat().encode()
    return b'{"emitted_at":"%b","%b":%b}' % (stamp, field.encode(), encoded)


@dataclass(frozen=True, slots=True)
class Packed:
    record: KafkaRecord
    count: int


def pack(lease: Lease, entries: Iterable[bytes]) -> Iterator[Packed]:
    """Seal one subject's entries, in order, into as few records as the caps allow."""
    group: list[bytes] = []
    size = 0
    for item in entries:
        if group and (size + len(item) > MAX_ENVELOPE_BYTES or len(group) == MAX_ENVELOPE_ENTRIES):
            yield Packed(_seal(lease, group), len(group))
            group, size = [], 0
        group.append(item)
        size += len(item)
    if group:
        yield Packed(_seal(lease, group), len(group))


def _binding(generation: int, tenant: str, subject: str, credential: str, lease: str) -> bytes:
    return "\n".join((EVENTS_TYPE, SUITE, str(generation), tenant, subject, credential, lease)).encode()


def _seal(lease: Lease, entries: list[bytes]) -> KafkaRecord:
    nonce = os.urandom(NONCE_BYTES)
    binding = _binding(lease.generation, lease.tenant, lease.subject, lease.credential, lease.lease)
    sealed = AESGCM(base64.b64decode(lease.write_key)).encrypt(nonce, b"[%b]" % b",".join(entries), binding)
    envelope = {
        "version": 1,
        "suite": SUITE,
        "generation": lease.generation,
        "tenant": lease.tenant,
        "subject": lease.subject,
        "credential": lease.credential,
        "lease": lease.lease,
        "sealed": base64.b64encode(nonce + sealed).decode(),
    }
    return cloud_event(EVENTS_TYPE, lease.subject, orjson.dumps(envelope))
