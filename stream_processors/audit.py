"""The periodic work of the audit log. Any worker may run it; an advisory lock lets one at a time."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mnemolog.compliance.audit.checkpoints import all_tenants, make_checkpoint
from mnemolog.compliance.recovery.damage import look_again
from mnemolog.compliance.recovery.positions import note_marks
from mnemolog.compliance.recovery.reconcile import reconcile_subjects
from mnemolog.compliance.recovery.republish import republish_snapshots
from mnemolog.compliance.recovery.trim import ROUND_SECONDS, trim_events
from mnemolog.schemas.access import DEFAULT_TENANT
from mnemolog.schemas.errors import MnemologError, describe_failure
from mnemolog.schemas.integrity import Reconciliation
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.keyring.credentials import system_credential
from mnemolog.sinks.keyring.mirror import Mirrored, write_whole
from mnemolog.sinks.milvus import VectorIndex
from mnemolog.sinks.postgres import faults
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.postgres.chains import subject_groups
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.processor import Processor

MARK_SECONDS = 10.0
MIRROR_SECONDS = 60.0
FAULT_SECONDS = 30.0
_RETRY_SECONDS = 30.0
# Of each tick. Milvus Lite serves one call at a time, so recall waits for each of the reconciler's.
_RECONCILE_SLICE = 0.1
_RECONCILE_SUBJECTS = 32
_REPUBLISH_SLICE = 5.0
# Left alone, a Milvus server rewrites a segment only once much of it is deleted. Told to, it rewrites all of
# them, which is too much for each erasure. A certificate's date counts on this period.
_COMPACT_SECONDS = 86_400.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Schedule:
    checkpoint_seconds: float
    checkpoint_folder: Path | None
    reconcile_seconds: float
    trim_slot: str | None = None  # Debezium's slot, if the events topic is trimmed


class AuditProcessor(Processor):
    name = "audit"

    def __init__(self, stores: Stores, index: VectorIndex, schedule: Schedule) -> None:
        self._stores, self._index, self._folder = stores, index, schedule.checkpoint_folder
        self.topics = [stores.kafka.topics.deletes]
        # Each takes the cursor at which it stopped, and gives the next, or None when it is through.
        self._duties: dict[str, tuple[float, Callable[[str | None], str | None]]] = {
            "mirror": (MIRROR_SECONDS, self._mirror),
            "marks": (MARK_SECONDS, self._mark),
            "faults": (FAULT_SECONDS, self._look_at_faults),
            "checkpoints": (schedule.checkpoint_seconds, self._sign),
            "reconcile": (schedule.reconcile_seconds, self._reconcile),
        }
        if not index.lite:
            self._duties["compact"] = _COMPACT_SECONDS, lambda _: index.compact_all()
        if slot := schedule.trim_slot:
            self._duties["trim"] = ROUND_SECONDS, lambda _: trim_events(stores, slot)

    def start(self) -> None:
        self._stores.check_keyring()

    def handle(self, batch: Sequence[KafkaMessage]) -> None:
        """An erasure may have come from a host that could not write the ledger's mirror."""
        with self._stores.database.connection() as connection:
            connection.execute(queries("recovery")["schedule"], ("mirror", 0.0, None))

    def tick(self) -> None:
        sql = queries("recovery")
        with self._stores.database.connection() as connection:
            [(taken,)] = connection.execute(sql["take_duties"])
            if not taken:
                return
            try:
                known = {name: rest for name, *rest in connection.execute(sql["duties"])}
                for name, (period, _) in self._duties.items():
                    left, cursor = known.get(name, (0.0, None))
                    if not 0 < left <= max(period, _RETRY_SECONDS):  # it is due, or its period was shortened
                        self._do(connection, name, cursor)
            finally:
                connection.execute(sql["leave_duties"])

    def _do(self, connection: Connection, name: str, cursor: str | None) -> None:
        """One that fails must not delay the others."""
        period, duty = self._duties[name]
        try:
            cursor = duty(cursor)
            pause = period if cursor is None else 0.0
        except (MnemologError, OSError) as error:
            logger.warning("The duty %s will be tried again: %s", name, describe_failure(error))
            pause = min(period, _RETRY_SECONDS)
        connection.execute(queries("recovery")["schedule"], (name, pause, cursor))

    def _mirror(self, _: str | None) -> None:
        store = self._stores.keyring.store
        if isinstance(store, Mirrored) and (copied := store.catch_up()):
            logger.warning("The ledger's mirror was %d entries behind, and is current again", copied)

    def _mark(self, _: str | None) -> str | None:
        if not republish_snapshots(self._stores, _REPUBLISH_SLICE):
            return "unfinished"
        note_marks(self._stores)
        return None

    def _look_at_faults(self, after: str | None) -> str | None:
        with self._stores.database.connection() as connection:
            faults.tidy(connection)
            waiting = [id for id in faults.read_damaged(connection) if id > (after or "")]
        deadline = time.monotonic() + _RECONCILE_SLICE
        for id in waiting:
            look_again(self._stores, id)
            if time.monotonic() > deadline:
                return id
        return None

    def _sign(self, _: str | None) -> None:
        errors = []
        for tenant in all_tenants(self._stores):
            try:
                checkpoint = make_checkpoint(self._stores, tenant)
                file = self._folder and self._folder / tenant / f"{checkpoint.number:010d}.json"
                if file and not file.exists():
                    write_whole(file, checkpoint.model_dump_json().encode())
            except (MnemologError, OSError) as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _reconcile(self, after: str | None) -> str | None:
        stores, found, deadline = self._stores, Reconciliation(), time.monotonic() + _RECONCILE_SLICE
        for ids in subject_groups(stores.database, None, after, _RECONCILE_SUBJECTS):
            found.add(reconcile_subjects(stores, self._index, ids))
            if time.monotonic() > deadline:
                found.next_cursor = ids[-1]
                break
        if found.differences:
            counts = found.model_dump(include={"missing", "stale", "extra", "unembedded"})
            logger.warning("Milvus differed from Postgres, and is being repaired: %s", counts)
            record_act(stores.database, system_credential(DEFAULT_TENANT), "reconcile.repair", **counts)
        return found.next_cursor
