"""What a producer needs in order to write straight to Kafka."""

import base64
from typing import Annotated

from pydantic import Field

from mnemolog.schemas.fields import MAX_BATCH, Answer, Id, Request
from mnemolog.schemas.sealing import Subject

LEASE_SECONDS = 60


class LeaseRequest(Request):
    user_ids: Annotated[list[Id | None], Field(min_length=1, max_length=MAX_BATCH)] = Field(
        description="Null stands for the tenant's own subject."
    )


class Lease(Answer):
    """The right to seal one subject's events."""

    tenant: str
    subject: str
    credential: str
    lease: str
    generation: int
    write_key: str = Field(repr=False, description="32 bytes, in base64.")

    @classmethod
    def grant(cls, subject: Subject, credential: str, lease: str) -> "Lease":
        return cls(
            tenant=subject.tenant,
            subject=subject.id,
            credential=credential,
            lease=lease,
            generation=subject.generation,
            write_key=base64.b64encode(subject.write_key(credential, lease)).decode(),
        )


class KafkaLogin(Answer):
    """SASL credentials with no more rights than their holder's job needs."""

    security_protocol: str
    sasl_mechanism: str
    username: str
    password: str = Field(repr=False)


class Leases(Answer):
    leases: list[Lease] = Field(description="In the order of the request.")
    expires_in: float = Field(description="Seconds after which the producer must drop these keys.")
    bootstrap_servers: str
    kafka_login: KafkaLogin | None = Field(None, description="For those brokers, if the service has one.")
    topic: str
