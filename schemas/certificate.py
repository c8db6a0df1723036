"""The signed certificate of an erasure, and how to check one with no service."""

import base64
import hashlib
import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, ConfigDict, Field

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import Answer, parse

FORMAT = "mnemolog.certificate.v1"


class InvalidCertificate(InvalidRequest):
    """Do not trust it: it was changed, or another key signed it."""


class _Signed(BaseModel):
    """The signature covers fields that a newer service adds, so they are kept."""

    model_config = ConfigDict(extra="allow", hide_input_in_errors=True)


class Receipt(_Signed):
    """A sink has deleted its rows and looked again."""

    sink: str
    count: int = Field(description="How many rows it deleted.")
    time: datetime


class Remnant(_Signed):
    """Something that outlasts the erasure."""

    what: str = Field(description="A short, stable name, such as `kafka`.")
    detail: str
    until: datetime | None = Field(description="Null if mnemolog sets no end; `detail` says what does.")


class MentionSearch(_Signed):
    """A search of the tenant's memories for a person's names and ids."""

    search_id: str = Field(description="A keyed hash of its terms. The same terms always give the same one.")
    terms: int = Field(description="How many names and ids it looked for.")
    operator: str
    time: datetime
    complete: bool = Field(description="Whether its last page was fetched.")
    found: int = Field(description="How many memories it gave.")
    erased: int = Field(description="How many of those this erasure names.")


class Searched(_Signed):
    """Where the erasure looked."""

    detail: str
    memory_ids: list[str] = Field(description="The memories that the request named.")
    searches: list[MentionSearch] = Field(description="The searches for mentions that gave any of them.")


class Certificate(_Signed):
    format: str = FORMAT
    erasure_id: str
    tenant: str
    scope: str
    reference: str | None
    operator: str = Field(description="The agent whose key asked for it.")
    requested_at: datetime
    hidden_at: datetime
    shredded_at: datetime | None = Field(description="Null for a scope that destroys no key.")
    purged_at: datetime
    subjects: int = Field(description="How many users' data it reached.")
    # Left out when it is missing, or the signature of a certificate without it would no longer match.
    searched: Searched | None = Field(None, exclude_if=lambda searched: searched is None)
    receipts: list[Receipt]
    unconfirmed: list[str] = Field(description="Outside sinks that were removed before they answered.")
    remains: list[Remnant]
    key_id: str
    signature: str = Field("", description="Ed25519, in base64.")

    def signed(self, key: Ed25519PrivateKey) -> "Certificate":
        signature = key.sign(_message(self.model_dump(mode="json")))
        return self.model_copy(update={"signature": base64.b64encode(signature).decode()})


class SigningKey(Answer):
    """The public key that certificates and checkpoints are signed with."""

    algorithm: str = "Ed25519"
    key_id: str = Field(description="The first 16 hex digits of the key's SHA-256.")
    public_key: str = Field(description="32 bytes, in base64.")

    @classmethod
    def of(cls, key: Ed25519PublicKey) -> "SigningKey":
        raw = key.public_bytes_raw()
        return cls(key_id=hashlib.sha256(raw).hexdigest()[:16], public_key=base64.b64encode(raw).decode())


def verify_certificate(
    certificate: Certificate | Mapping[str, Any] | str | bytes, public_key: SigningKey | str
) -> Certificate:
    """Gives the certificate if this key signed it just so, or raises `InvalidCertificate`. Uses no network.

    It takes a certificate as a model, a mapping or JSON, or the JSON of the erasure that holds one. Only
    what it returns is vouched for. Get the key from the deployment, never from whoever shows the certificate.
    """
    encoded = public_key if isinstance(public_key, str) else public_key.public_key
    try:
        key = Ed25519PublicKey.from_public_bytes(base64.b64decode(encoded.strip(), validate=True))
    except ValueError:
        raise InvalidRequest("public_key: must be the 32 bytes of an Ed25519 key, in base64") from None
    fields = _fields(certificate)
    if fields.get("format") != FORMAT:
        raise InvalidCertificate(f"This is not a certificate of the format {FORMAT}.")
    if fields.get("key_id") != SigningKey.of(key).key_id:
        raise InvalidCertificate("The certificate names another key than this one.")
    try:
        key.verify(base64.b64decode(fields.get("signature", ""), validate=True), _message(fields))
    except (InvalidSignature, ValueError, TypeError):
        raise InvalidCertificate("The signature does not match: the certificate was changed.") from None
    return parse(Certificate, fields)


def _fields(certificate: Certificate | Mapping[str, Any] | str | bytes) -> Mapping[str, Any]:
    fields: Any = certificate.model_dump(mode="json") if isinstance(certificate, BaseModel) else certificate
    if isinstance(fields, str | bytes):
        try:
            fields = json.loads(fields, object_pairs_hook=_once_each)
        except (ValueError, RecursionError):
            raise InvalidCertificate("The certificate is not JSON, or names a field twice.") from None
    if isinstance(fields, Mapping) and "signature" not in fields:
        fields = fields.get("certificate")
    if not isinstance(fields, Mapping):
        raise InvalidCertificate("There is no certificate here. An erasure has one once it is purged.")
    return fields


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A reader might take the first of two fields, and the check the second."""
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError
    return fields


def _message(fields: Mapping[str, Any]) -> bytes:
    """The format's name, a line feed, and every field but the signature as canonical JSON (RFC 8785)."""
    rest = {name: value for name, value in fields.items() if name != "signature"}
    return f"{FORMAT}\n{json.dumps(rest, sort_keys=True, separators=(',', ':'), ensure_ascii=False)}".encode()
