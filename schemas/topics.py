"""The Kafka topics, their records' headers, and the client settings that every writer uses."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime

# murmur2 is Java's partitioner, so producers in any language agree on a subject's partition.
PRODUCER_CONFIG: dict[str, str | int | bool] = {
    "enable.idempotence": True,
    "acks": "all",
    "partitioner": "murmur2_random",
    "linger.ms": 0,
    "socket.nagle.disable": True,
    "enable.metrics.push": False,
}
# What the order of a user's events, and the meaning of an acknowledgement, rest on.
DELIVERY_PROPERTIES = (
    "enable.idempotence",
    "acks",
    "request.required.acks",
    "partitioner",
    "delivery.report.only.error",
)


@dataclass(frozen=True, slots=True)
class Topics:
    prefix: str = "mnemolog"

    @property
    def events(self) -> str:
        return f"{self.prefix}.events"

    @property
    def deletes(self) -> str:
        return f"{self.prefix}.deletes"

    @property
    def delete_receipts(self) -> str:
        return f"{self.prefix}.delete-receipts"

    @property
    def erasure_results(self) -> str:
        """How each erasure ended, keyed by its reference."""
        return f"{self.prefix}.erasure-results"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def changes(self) -> str:
        """Private: Debezium's stream of the `subjects` table, keyed by subject."""
        return f"{self.prefix}.changes"

    @property
    def log(self) -> str:
        """Private: the event log, as Debezium publishes it."""
        return f"{self.prefix}.log"

    def group(self, processor: str) -> str:
        return f"{self.prefix}.{processor}"


@dataclass(frozen=True, slots=True)
class KafkaRecord:
    key: bytes | None
    value: bytes
    headers: list[tuple[str, str | bytes | None]]


def cloud_event(type: str, subject: str | None, value: bytes) -> KafkaRecord:
    """A JSON record in CloudEvents' binary Kafka binding, keyed by the subject's opaque id."""
    headers: list[tuple[str, str | bytes | None]] = [
        ("ce_specversion", b"1.0"),
        ("ce_id", os.urandom(16).hex().encode()),
        ("ce_source", b"/mnemolog"),
        ("ce_type", type.encode()),
        ("ce_time", datetime.now(UTC).isoformat().encode()),
        ("content-type", b"application/json"),
    ]
    return KafkaRecord(subject.encode() if subject else None, value, headers)
