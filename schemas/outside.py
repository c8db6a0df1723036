"""A company's own stores as sinks: their registration, and the orders that are sealed to their keys."""

import base64
from datetime import datetime
from typing import Annotated

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from pydantic import AfterValidator, Field

from mnemolog.schemas.certificate import SigningKey
from mnemolog.schemas.erasure import Scope
from mnemolog.schemas.fields import Answer, Request
from mnemolog.schemas.lease import KafkaLogin
from mnemolog.schemas.sealing import BrokenSeal

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_INFO = b"mnemolog.order.v1"
_SIGNATURE_BYTES = 64


def _public_key(encoded: str) -> X25519PublicKey:
    return X25519PublicKey.from_public_bytes(base64.b64decode(encoded, validate=True))


def _usable(encoded: str) -> str:
    """A key that nothing can be sealed to would stop every erasure of the tenant."""
    try:
        X25519PrivateKey.generate().exchange(_public_key(encoded))
    except ValueError:
        raise ValueError("must be the 32 bytes of an X25519 public key, in base64") from None
    return encoded


class SinkRequest(Request):
    public_key: Annotated[str, Field(max_length=64), AfterValidator(_usable)] = Field(
        description="X25519, in base64. Orders are sealed to it."
    )
    scopes: Annotated[list[Scope], Field(max_length=5)] = Field(
        [], description="The erasures that wait for its receipt, beside those of a user or the tenant."
    )


class OutsideSink(Answer):
    name: str
    public_key: str
    scopes: list[str]
    registered_at: datetime


class OutsideSinks(Answer):
    tenant: str
    sinks: list[OutsideSink]
    bootstrap_servers: str
    kafka_login: KafkaLogin | None = Field(None, description="For those brokers, if the service has one.")
    deletes_topic: str
    receipts_topic: str
    signing_key: SigningKey


class Order(Answer):
    """What an outside sink must delete. A tenant's erasure comes as one order for each of its users."""

    erasure_id: str
    tenant: str
    subject: str = Field(description="The opaque id that `GET /v1/changes` also gives.")
    scope: str
    user_id: str | None = Field(repr=False, description="Null for the tenant's own memories.")
    session_id: str | None = Field(None, repr=False)
    agent_id: str | None = None
    memory_ids: list[str] = Field(default_factory=list, description="For scope `memory`: all that went.")
    reference: str | None = None
    requested_at: datetime = Field(description="What was written after this is not covered.")
    token: str = Field(repr=False, description="Goes into the receipt.")

    def seal(self, public_key: str, signer: Ed25519PrivateKey) -> str:
        """HPKE (RFC 9180) of a signature and the JSON. Anyone can seal to a public key, so it is signed."""
        order = self.model_dump_json().encode()
        sealed = _SUITE.encrypt(signer.sign(_INFO + b"\n" + order) + order, _public_key(public_key), _INFO)
        return base64.b64encode(sealed).decode()

    @classmethod
    def open(cls, sealed: str, key: X25519PrivateKey, signer: SigningKey) -> "Order":
        try:
            opened = _SUITE.decrypt(base64.b64decode(sealed), key, _INFO)
            signature, order = opened[:_SIGNATURE_BYTES], opened[_SIGNATURE_BYTES:]
            checker = Ed25519PublicKey.from_public_bytes(base64.b64decode(signer.public_key))
            checker.verify(signature, _INFO + b"\n" + order)
            return cls.model_validate_json(order)
        except (InvalidTag, InvalidSignature, ValueError):
            raise BrokenSeal("the order is not mnemolog's, or is sealed to another key") from None
