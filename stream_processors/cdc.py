"""The base of every sink that follows the change stream.

A change record only says which subject to look at. What to do is read from Postgres, so a record that
is repeated, late or part of a snapshot can never write an old state.
"""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

import orjson

from mnemolog.compliance.erasure.purge import receipt_record
from mnemolog.schemas.erasure import SINKS, Deletion
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres.erasures import owed_by
from mnemolog.sinks.postgres.removals import Taken, read_taken
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.processor import Processor

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Removed:
    """What a narrower deletion has taken from one subject in Postgres."""

    deletion: Deletion
    subject: Subject
    row: SubjectRow
    memories: list[Taken]
    session_id: str | None


class CdcProcessor(Processor):
    """One whose name is in `SINKS` owes a receipt for every erasure."""

    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self.topics = [stores.kafka.topics.changes]

    @abstractmethod
    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        """Catch up with these subjects. None of them was fenced when its head was read."""

    def purge(self, subject_id: str) -> int | None:
        """Delete all of an erased subject, look again, and give the count. None: it holds nothing, ever."""
        return None

    def forget(self, removed: Removed) -> int:
        """Delete what it holds of these memories, look again, and give the count. `follow` comes next."""
        self.follow([(removed.subject, removed.row)])
        return 0

    def handle(self, batch: Sequence[KafkaMessage]) -> None:
        ids = dict.fromkeys(id for record in batch if (id := _subject_of(record)))
        with self.stores.database.connection() as connection:
            # The debts first: the heads then hold the deletions that they are owed for.
            owed = owed_by(connection, self.name, ids) if self.name in SINKS else []
            subject_rows = read_subjects(connection, ids)
        for row in subject_rows.values():
            if row.erasure_id is not None and (count := self.purge(row.id)) is not None:
                self._confirm([(id, row.id, count) for id, subject in owed if subject == row.id])
        keyring = self.stores.keyring
        live = {
            row.id: (subject, row)
            for row in subject_rows.values()
            if not row.fenced_at and (subject := keyring.subjects.by_id(row.id))
        }
        for id, subject_id in owed:
            if subject_id in live and (removed := self._removed(id, *live[subject_id])):
                self._confirm([(id, subject_id, self.forget(removed))])
        if live:
            self.follow(list(live.values()))

    def _removed(self, id: str, subject: Subject, row: SubjectRow) -> Removed | None:
        opened = self.stores.keyring.ledger.opened(id)
        if opened is None or opened.deletion.whole:
            return None
        with self.stores.database.connection() as connection:
            memories = read_taken(connection, id, subject.id)
        return Removed(opened.deletion, subject, row, memories, opened.session_id(subject))

    def _confirm(self, receipts: Sequence[tuple[str, str, int]]) -> None:
        kafka = self.stores.kafka
        records = [receipt_record(self.stores, id, subject, self.name, n) for id, subject, n in receipts]
        kafka.publish(kafka.topics.delete_receipts, records)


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
