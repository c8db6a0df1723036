"""Drives every open erasure, and records the sinks' receipts.

The ledger is the authority: it alone opens an erasure. The delete topic tells the sinks.
"""

import hmac
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from mnemolog.compliance.erasure.steps import Pauses, carry_out
from mnemolog.schemas.erasure import ReceiptRecord, Terms
from mnemolog.schemas.errors import describe_failure
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres import erasures
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.processor import Processor

# Erasures take turns, so that a tenant's does not delay a user's.
_TURN_SECONDS = 0.5
_RETRY_SECONDS = 1.0
_SWEEP_SECONDS = 1800.0

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Run:
    steps: Pauses | None = None
    due: float = 0.0
    failure: str | None = None


class ErasureProcessor(Processor):
    name = "erasure"
    tick_seconds = 0.2

    def __init__(self, stores: Stores, terms: Terms) -> None:
        self._stores = stores
        self._terms = terms
        self.topics = [stores.kafka.topics.delete_receipts]
        self._runs: dict[str, _Run] = {}
        self._sweep_at = 0.0

    def handle(self, batch: Sequence[KafkaMessage]) -> None:
        receipts = [receipt for record in batch if (receipt := self._authentic(record))]
        with self._stores.database.connection() as connection:
            for each in receipts:
                erasures.add_receipt(connection, each.erasure_id, each.subject, each.sink, each.count)
                if run := self._runs.get(each.erasure_id):
                    run.due = 0.0

    def tick(self) -> None:
        ledger = self._stores.keyring.ledger
        self._runs = {id: self._runs.get(id) or _Run() for id in ledger.open_ids()}
        for id, run in self._runs.items():
            if run.due <= time.monotonic():
                self._take_turn(id, run)
        if self._terms.tombstone_days and time.monotonic() > self._sweep_at:
            ledger.shredder.expire_tombstones(datetime.now(UTC) - timedelta(days=self._terms.tombstone_days))
            self._sweep_at = time.monotonic() + _SWEEP_SECONDS

    def _take_turn(self, id: str, run: _Run) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        try:
            if run.steps is None:
                opened = self._stores.keyring.ledger.opened(id)
                run.steps = (
                    carry_out(self._stores, self._terms, opened, lambda: len(self._runs))
                    if opened
                    else iter(())
                )
            for pause in run.steps:
                if pause or time.monotonic() > deadline:
                    run.due = time.monotonic() + pause
                    return
            run.steps = None
        except Exception as error:  # noqa: BLE001
            # It stays open in the ledger, and goes on from its last step. The others must not wait for it.
            run.steps, run.due = None, time.monotonic() + _RETRY_SECONDS
            if run.failure != (failure := describe_failure(error)):
                logger.warning("Erasure %s will be retried: %s", id, failure)
            run.failure = failure
            self._stores.note_damage(error)

    def _authentic(self, record: KafkaMessage) -> ReceiptRecord | None:
        try:
            receipt = ReceiptRecord.model_validate_json(record.value or b"")
        except ValidationError:
            cause = "it is malformed"
        else:
            token = self._stores.keyring.root.receipt_token(receipt.erasure_id, receipt.subject, receipt.sink)
            if hmac.compare_digest(token.encode(), receipt.token.encode()):
                return receipt
            cause = "its token is not the sink's"
        logger.warning("Skipping receipt %d-%d: %s", record.partition, record.offset, cause)
        return None
