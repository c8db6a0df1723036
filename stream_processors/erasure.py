"""Carries each erasure through its steps. Every step can be repeated, so a crash loses nothing."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from mnemolog.schemas.erasure import SINKS, Deletion, Receipt
from mnemolog.sinks.kafka import Incoming
from mnemolog.sinks.keyring.cache import GRACE_SECONDS
from mnemolog.sinks.postgres import erasures
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.following import send_receipt
from mnemolog.stream_processors.processor import Processor

# A request that is in the ledger this long without being started never reached the delete topic.
_STRAY_AFTER = timedelta(seconds=5)
_GRACE = timedelta(seconds=GRACE_SECONDS)

logger = logging.getLogger(__name__)


class Erase(Processor):
    name = "erasure"
    tick_seconds = 0.25

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self.topics = [stores.kafka.topics.deletes, stores.kafka.topics.delete_receipts]
        self._started: set[str] = set()

    def handle(self, batch: Sequence[Incoming]) -> None:
        for record in batch:
            try:
                if record.topic == self._stores.kafka.topics.deletes:
                    self._requested(Deletion.model_validate_json(record.value or b""))
                else:
                    self._received(Receipt.model_validate_json(record.value or b""))
            except ValidationError:
                logger.warning(
                    "Passing over %s %d-%d: malformed", record.topic, record.partition, record.offset
                )
        self.tick()

    def tick(self) -> None:
        for deletion in self._stores.keyring.ledger.open_deletions():
            if deletion.id not in self._started and datetime.now(UTC) - deletion.requested_at > _STRAY_AFTER:
                self._start(deletion)
            self._advance(deletion)

    def _requested(self, claimed: Deletion) -> None:
        """The ledger is the authority: a record that is not in it erases nothing."""
        ledger = self._stores.keyring.ledger
        deletion = ledger.get(claimed.id)
        if deletion is None:
            logger.warning("Passing over a delete record that is not in the erasure ledger")
        elif deletion.subject is not None and ledger.is_open(deletion.subject):
            self._start(deletion)

    def _received(self, receipt: Receipt) -> None:
        ledger = self._stores.keyring.ledger
        deletion = ledger.get(receipt.erasure_id)
        if deletion is not None and deletion.subject == receipt.subject and receipt.sink in SINKS:
            with self._stores.database.connection() as connection:
                erasures.add_receipt(connection, receipt)

    def _start(self, deletion: Deletion) -> None:
        assert deletion.subject is not None
        with self._stores.database.connection() as connection:
            # 1. The fence, so that nothing is written after the purge.
            erasures.fence(connection, deletion.tenant, deletion.subject, datetime.now(UTC))
            # 2. The key. From here on every copy of the data is unreadable, wherever it lies.
            self._stores.keyring.ledger.shred(deletion)
            # 3. The marker, on which the other sinks purge, and Postgres's own rows.
            erasures.mark(connection, deletion.subject, deletion.id)
            count = erasures.purge(connection, deletion.subject)
        send_receipt(self._stores.kafka, deletion.id, deletion.subject, "postgres", count)
        self._started.add(deletion.id)

    def _advance(self, deletion: Deletion) -> None:
        assert deletion.subject is not None
        now = datetime.now(UTC)
        with self._stores.database.connection() as connection:
            progress = erasures.read_progress(connection, deletion.subject)
            receipts = {receipt.sink for receipt in progress.receipts} if progress else set()
            # Postgres's receipt comes after the key is destroyed; the grace outlasts every cached copy.
            if progress is None or "postgres" not in receipts or now - progress.hidden_at < _GRACE:
                return
            erasures.reached(connection, deletion.subject, "shredded", now)
            if receipts.issuperset(SINKS):
                erasures.reached(connection, deletion.subject, "purged", now)
                self._stores.keyring.ledger.close(deletion.subject)
                self._started.discard(deletion.id)
