"""What a producer gives back: a `Delivery` for each event, and a report of those that were not delivered."""

import time
from dataclasses import dataclass, field
from typing import Any

import orjson

from mnemolog.producers.http.base import OUTAGES, UNCONFIRMED
from mnemolog.producers.http.client import Client
from mnemolog.producers.http.plan import Plan, Send
from mnemolog.producers.kafka.buffer import Queued
from mnemolog.producers.kafka.sender import Sender
from mnemolog.schemas.errors import MnemologError, NotAuthenticated, ServiceUnavailable
from mnemolog.schemas.event import fingerprint
from mnemolog.schemas.outcome import PREDATES_ERASURE, Outcome
from mnemolog.schemas.writes import Results

NO_ANSWER = "Kafka has not acknowledged it yet"


@dataclass(frozen=True, slots=True)
class Undelivered:
    """An event that is not safe in Kafka, or came after its key was revoked.

    `emit(**event)` sends it again, harmlessly.
    """

    id: str
    cause: str
    retrying: bool  # the producer still holds it, and goes on trying
    event: dict[str, Any] = field(repr=False)

    @classmethod
    def of(cls, queued: Queued, delay: str | None) -> "Undelivered":
        cause = str(queued.error or delay or NO_ANSWER)
        return cls(queued.id, cause, queued.error is None, orjson.loads(queued.encoded))


class NotDelivered(MnemologError):
    """The producer closed with events that were not delivered. Keep `undelivered`, and resend it."""

    code = "not-delivered"

    def __init__(self, undelivered: list[Undelivered]) -> None:
        super().__init__(undelivered)
        self.undelivered = undelivered

    def __str__(self) -> str:
        causes = list(dict.fromkeys(item.cause for item in self.undelivered))
        return f"{len(self.undelivered)} event(s) were not delivered: {'; '.join(causes[:3])}"


class Delivery:
    """One emitted event. In fail-open mode an outage gives the status `unconfirmed`."""

    __slots__ = ("_client", "_queued", "_sender")

    def __init__(self, queued: Queued, sender: Sender, client: Client) -> None:
        self._queued = queued
        self._sender = sender
        self._client = client

    def __repr__(self) -> str:
        return f"Delivery(acknowledged={self.acknowledged})"

    @property
    def id(self) -> str:
        """The event's id."""
        return self._queued.id

    @property
    def acknowledged(self) -> bool:
        """Whether the event is safe in Kafka. This never waits."""
        return self._queued.subject is not None

    def wait(self, timeout: float = 10.0) -> Outcome:
        """Wait until the event is safe in Kafka, and give `accepted`.

        Raises the error for which it was given up, or `ServiceUnavailable` while it is still being tried.
        """
        self._sender.buffer.wait([self._queued], timeout)
        if self._queued.erased:
            return Outcome(id=self.id, status="erased", reason=PREDATES_ERASURE)
        if self.acknowledged and self._queued.error:
            return Outcome(id=self.id, status="rejected", reason=str(self._queued.error))
        if self.acknowledged:
            return Outcome(id=self.id, status="accepted")
        error = self._queued.error or ServiceUnavailable(self._sender.cause or NO_ANSWER)
        if self._client.fail_open:
            return Outcome(id=self.id, status=UNCONFIRMED, reason=str(error))
        raise error.with_traceback(None)

    def outcome(self, timeout: float = 10.0) -> Outcome:
        """Wait until the event is decided. The status is `accepted` if that takes longer than `timeout`."""
        deadline = time.monotonic() + timeout
        outcome = self.wait(timeout)
        try:
            while outcome.status == "accepted":
                outcome = self._client._run(self._ask(deadline - time.monotonic()))
                if time.monotonic() >= deadline:
                    break
        except NotAuthenticated as error:
            self._sender.revocation.refuse(error)
            if self._queued.error is None:
                raise
            outcome = self.wait(0)
        except OUTAGES as error:
            self._client._tolerate(error, "an outcome")
        if outcome.status == "erased" and not self._queued.erased:
            # The user may come back, as a new subject.
            self._sender.leases.drop(self._queued.user_id)
        return outcome

    def _ask(self, seconds: float) -> Plan[Outcome]:
        queued, seconds = self._queued, min(max(seconds, 0.01), 60.0)
        body: dict[str, Any] = {
            "user_id": queued.user_id,
            "ids": [queued.id],
            "wait": True,
            "timeout": seconds,
        }
        body |= {"subject": queued.subject, "fingerprints": [fingerprint(queued.encoded)]}
        return (yield Send("POST", "/v1/outcomes", body=body, timeout=seconds + 1.0)).read(Results).results[0]
