"""The base of every sink that follows the change stream.

A change record only says which subject to look at. What to do is read from Postgres, so a record that
is repeated, late or part of a snapshot can never write an old state.
"""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime
from uuid import UUID

import orjson

from mnemolog.schemas.erasure import RECEIPT_TYPE, Receipt
from mnemolog.schemas.sealing import Subject
from mnemolog.schemas.topics import cloud_event
from mnemolog.sinks.kafka import Incoming, Kafka
from mnemolog.sinks.postgres.subjects import Head, read_heads
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.processor import Processor

logger = logging.getLogger(__name__)


class Follower(Processor):
    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self.topics = [stores.kafka.topics.changes]

    @abstractmethod
    def follow(self, subjects: Sequence[tuple[Subject, Head]]) -> None:
        """Catch up with these subjects. None of them was fenced when its head was read."""

    def purge(self, subject_id: str) -> int | None:
        """Delete all of an erased subject, look again, and give the count. None: it holds nothing, ever."""
        return None

    def handle(self, batch: Sequence[Incoming]) -> None:
        ids = dict.fromkeys(id for record in batch if (id := _subject_of(record)))
        with self.stores.database.connection() as connection:
            heads = read_heads(connection, ids).values()
        for head in heads:
            if head.erasure_id is not None and (count := self.purge(head.id)) is not None:
                send_receipt(self.stores.kafka, head.erasure_id, head.id, self.name, count)
        keyring = self.stores.keyring
        live = [(s, head) for head in heads if not head.fenced_at and (s := keyring.subjects.by_id(head.id))]
        if live:
            self.follow(live)


def send_receipt(kafka: Kafka, erasure_id: str, subject_id: str, sink: str, count: int) -> None:
    receipt = Receipt(
        erasure_id=erasure_id, subject=subject_id, sink=sink, count=count, time=datetime.now(UTC)
    )
    record = cloud_event(RECEIPT_TYPE, subject_id, receipt.model_dump_json().encode())
    kafka.publish(kafka.topics.delete_receipts, [record])


def _subject_of(record: Incoming) -> str | None:
    if record.value is None:
        return None
    try:
        return UUID(orjson.loads(record.value)["after"]["id"]).hex
    except (ValueError, KeyError, TypeError, AttributeError):
        logger.warning(
            "Passing over change record %d-%d, which names no subject", record.partition, record.offset
        )
        return None
