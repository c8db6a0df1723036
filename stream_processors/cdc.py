"""The base of every processor that follows the change stream.

A change record only says which subject to look at. What to do is read from Postgres, so a record that
is repeated, late or part of a snapshot can never write an old state.
"""

import logging
from abc import abstractmethod
from collections.abc import Collection, Sequence
from uuid import UUID

import orjson

from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks import metrics
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.processor import Processor

logger = logging.getLogger(__name__)


class CdcProcessor(Processor):
    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self.topics = [stores.kafka.topics.changes]

    @abstractmethod
    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        """Catch up with these subjects. None of them was fenced when its row was read."""

    def handle(self, batch: Sequence[KafkaMessage]) -> None:
        self.look_at(dict.fromkeys(id for record in batch if (id := _subject_of(record))))

    def look_at(self, subject_ids: Collection[str]) -> None:
        if subject_ids:
            with self.stores.database.connection() as connection:
                rows = read_subjects(connection, subject_ids)
            self.catch_up(rows.values())

    def catch_up(self, rows: Collection[SubjectRow]) -> None:
        by_id = self.stores.keyring.subjects.by_id
        live = {row.id: (subject, row) for row in rows if not row.fenced_at and (subject := by_id(row.id))}
        while live:
            try:
                self.follow(list(live.values()))
                return
            except BrokenSeal as error:
                if live.pop(error.subject_id or "", None) is None:
                    raise
                self.set_aside(error)

    def set_aside(self, error: BrokenSeal) -> None:
        """The subject's cursor stays, so it is tried again at its next change, such as a replay."""
        metrics.set_aside.labels(self.name).inc()
        logger.error("%s passes over a subject until `mnemolog replay` has mended it: %s", self.name, error)


def _subject_of(record: KafkaMessage) -> str | None:
    if record.value is None:
        return None
    try:
        return UUID(orjson.loads(record.value)["after"]["id"]).hex
    except (ValueError, KeyError, TypeError, AttributeError):
        logger.warning(
            "Skipping change record %d-%d, which names no subject", record.partition, record.offset
        )
        return None
