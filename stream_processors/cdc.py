"""The base of every processor that follows the change stream.

A change record only says which subject to look at. What to do is read from Postgres, so a record that
is repeated, late or part of a snapshot can never write an old state.
"""

import logging
from abc import abstractmethod
from collections.abc import Collection, Sequence
from uuid import UUID

import orjson
import psycopg

from mnemolog.schemas.errors import MnemologError, describe_failure
from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks import metrics
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres.faults import note_damage
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.processor import Processor

# Faults of a store or of its set-up, not of a subject: the whole batch is tried again.
_OUTAGES = (MnemologError, OSError, MemoryError, psycopg.ProgrammingError, psycopg.InternalError)

logger = logging.getLogger(__name__)


class CdcProcessor(Processor):
    gather_polls = 2.0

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
        self._follow_or_isolate([(s, row) for row in rows if not row.fenced_at and (s := by_id(row.id))])

    def set_aside(self, subject_id: str, error: Exception) -> None:
        """The subject's cursor stays, so it is tried again at its next change, or once it is found whole."""
        metrics.set_aside.labels(self.name).inc()
        detail = error if isinstance(error, BrokenSeal) else describe_failure(error)
        logger.error("%s sets subject %s aside: %s", self.name, subject_id, detail)
        with self.stores.database.connection() as connection:
            note_damage(connection, subject_id)

    def _follow_or_isolate(self, subjects: Sequence[tuple[Subject, SubjectRow]], tries: int = 2) -> None:
        """A subject is set aside once it has failed twice by itself, since a race fails only once."""
        try:
            if subjects:
                self.follow(subjects)
        except _OUTAGES:
            raise
        except Exception as error:  # noqa: BLE001
            if middle := len(subjects) // 2:
                self._follow_or_isolate(subjects[:middle])
                self._follow_or_isolate(subjects[middle:])
            elif tries > 1:
                self._follow_or_isolate(subjects, tries - 1)
            else:
                self.set_aside(subjects[0][1].id, error)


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
