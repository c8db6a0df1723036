"""The base of the built-in sinks that take part in erasures: each consumes the delete topic, and answers.

A record on that topic is only a prompt. The sink acts if the ledger has the erasure open and Postgres lists
the sink's receipt as pending, so a forged or an old record does nothing. The change stream is the backstop:
it leads to the same purge, and to no receipt.
"""

import logging
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from mnemolog.compliance.erasure.purge import receipt_record
from mnemolog.schemas.erasure import DeleteRecord, Deletion
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres import erasures
from mnemolog.sinks.postgres.removals import Taken, read_taken
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.cdc import CdcProcessor

# After a compaction a sink gathers requests for a multiple of the time that it took. So compaction takes a
# tenth of the store's time, and a burst of erasures shares a few.
_GATHER_FACTOR = 9
_MOST_GATHER_SECONDS = 15.0
# Erasing a user waits for cached keys anyway, so its request also waits this long for the next of a burst.
_BURST_GAP_SECONDS = 1.0
_LONGEST_BURST_SECONDS = 60.0
_REMEMBERED = 1_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Removed:
    """What a partial erasure has taken from one subject in Postgres."""

    deletion: Deletion
    subject: Subject
    row: SubjectRow
    memories: list[Taken]
    session_id: str | None


@dataclass(slots=True)
class _DeleteRequest:
    erasure_id: str
    subject_id: str
    locks: set[int] | None = None  # of the writes that were in flight when it was first looked at
    count: int = 0
    compacts: bool = False  # its receipt says that the bytes have left the files
    whole: bool = False
    deleted_at: float = 0.0


class ErasureSink(CdcProcessor):
    """Its name is in `SINKS`. Whoever writes to its store does so inside `in_flight.writing(name, ...)`."""

    # In a backlog, a request waits behind one fetch of every partition of the change stream.
    fetch_bytes = 64 * 1024

    def __init__(self, stores: Stores) -> None:
        super().__init__(stores)
        self.topics = [stores.kafka.topics.deletes, *self.topics]
        # In memory only: the erasure processor publishes a request again until its receipt is in.
        self._requests: deque[_DeleteRequest] = deque()
        self._deleted: list[_DeleteRequest] = []  # these wait for their receipts
        self._gather_until = 0.0
        self._compacted: deque[str] = deque(maxlen=_REMEMBERED)  # the last erased subjects to get a receipt

    @abstractmethod
    def purge(self, subject_id: str) -> int:
        """Delete all of an erased subject, look again, and give the count."""

    @abstractmethod
    def remove(self, removed: Removed) -> int:
        """Delete what it has of these memories, look again, and give the count."""

    def compact(self, subject_ids: Collection[str]) -> None:
        """Take what was deleted of these subjects out of the store's files, if a delete leaves it there."""

    def arrive(self, record: KafkaMessage) -> bool:
        """A request is taken here, so that it goes ahead of the changes that are queued before it."""
        if is_request := record.topic == self.stores.kafka.topics.deletes:
            try:
                asked = DeleteRecord.model_validate_json(record.value or b"")
            except ValidationError:
                logger.warning("Skipping malformed delete record %d-%d", record.partition, record.offset)
            else:
                self._requests.append(_DeleteRequest(asked.id, asked.subject))
        return is_request

    def handle(self, batch: Sequence[KafkaMessage]) -> None:
        self.answer_requests()
        super().handle([record for record in batch if record.topic != self.stores.kafka.topics.deletes])

    def tick(self) -> None:
        self.answer_requests()

    def catch_up(self, rows: Collection[SubjectRow]) -> None:
        self._purge_erased(rows)
        super().catch_up(rows)

    def answer_requests(self) -> None:
        """Long work calls it between pages. A request that must wait, or that fails, stays queued."""
        for _ in range(len(self._requests)):
            request, answered = self._requests.popleft(), False
            try:
                answered = self._answer(request)
            finally:  # at the back, so that one which keeps failing holds up no other
                if not answered:
                    self._requests.append(request)
        if self._deleted and time.monotonic() >= min(
            self._gather_until, self._deleted[0].deleted_at + _LONGEST_BURST_SECONDS
        ):
            self._send_receipts()

    def purge_if_erased(self, subject_ids: Iterable[str]) -> None:
        """After a write, for a worker whose lock was lost with its connection to Postgres."""
        with self.stores.database.connection() as connection:
            rows = read_subjects(connection, subject_ids)
        self._purge_erased(rows.values())

    def _purge_erased(self, rows: Iterable[SubjectRow]) -> None:
        answered = []
        for row in rows:
            if row.erasure_id is not None:
                if count := self.purge(row.id):
                    self._add_to_receipt(row.erasure_id, row.id, count)
                elif row.id in self._compacted:
                    continue
                with self.stores.database.connection() as connection:
                    if not erasures.is_pending(connection, row.erasure_id, row.id, self.name):
                        answered.append(row.id)
        # Even if nothing was found: an attempt before a crash may have deleted it.
        self.compact(answered)

    def _answer(self, request: _DeleteRequest) -> bool:
        """False while it must wait."""
        stores, id, subject_id = self.stores, request.erasure_id, request.subject_id
        # 1. Check it. Pending means that Postgres has purged, or has listed all of its removals.
        with stores.database.connection() as connection:
            if not erasures.is_pending(connection, id, subject_id, self.name):
                return True
            row = read_subjects(connection, [subject_id])[subject_id]
        if (opened := stores.keyring.ledger.opened(id)) is None:
            return True
        # 2. Wait for the writes that may have read the rows before that.
        out = stores.in_flight.locks(self.name, [subject_id])
        request.locks = out if request.locks is None else request.locks & out
        if request.locks:
            return False
        # 3. Delete.
        deletion = opened.deletion.for_subject(subject_id)
        if row.erasure_id is not None:
            count = self.purge(subject_id)
            self._gather_until = max(self._gather_until, time.monotonic() + _BURST_GAP_SECONDS)
        elif deletion.whole or row.fenced_at or not (subject := stores.keyring.subjects.by_id(subject_id)):
            return False  # the subject is being erased, and that purge will cover this request
        else:
            with stores.database.connection() as connection:
                taken = read_taken(connection, id, subject_id)
            count = self.remove(Removed(deletion, subject, row, taken, opened.session_id(subject)))
        request.count, request.compacts = self._add_to_receipt(id, subject_id, count), not deletion.plain
        request.whole, request.deleted_at = deletion.whole, time.monotonic()
        self._deleted.append(request)
        return True

    def _send_receipts(self) -> None:
        """4. Compact, once for all of them. 5. Answer."""
        stores, began = self.stores, time.monotonic()
        deleted, self._deleted = self._deleted, []
        try:
            self.compact({request.subject_id for request in deleted if request.compacts})
        except BaseException:
            self._requests.extend(deleted)  # the store may have lost the deletes too
            raise
        self._compacted += (request.subject_id for request in deleted if request.whole)
        now = time.monotonic()
        self._gather_until = now + min(_GATHER_FACTOR * (now - began), _MOST_GATHER_SECONDS)
        receipts = [
            receipt_record(stores, each.erasure_id, each.subject_id, self.name, each.count)
            for each in deleted
        ]
        stores.kafka.publish(stores.kafka.topics.delete_receipts, receipts)

    def _add_to_receipt(self, erasure_id: str, subject_id: str, count: int) -> int:
        """Gives the total, which has what the backstop or an attempt before a crash deleted."""
        with self.stores.database.connection() as connection:
            return erasures.add_count(connection, erasure_id, subject_id, self.name, count)
