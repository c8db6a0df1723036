"""Keeps a snapshot of each large subject's search table near enough to its memories."""

import logging
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

from mnemolog.recall.cache import snapshot
from mnemolog.recall.cache.subjects import MAX_BYTES, SNAPSHOT_MEMORIES, CachedSubject
from mnemolog.schemas.errors import ServiceUnavailable, describe_failure
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import snapshots
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.stores import Stores

# A first recall reads the changes since the snapshot one by one.
MOST_BEHIND = 1_000
# A subject waits until its writes pause, but not for ever.
_QUIET_SECONDS, _LONGEST_WAIT_SECONDS = 1.0, 30.0
# After its snapshot, it rests this many times as long as that took.
_REST = 20

logger = logging.getLogger(__name__)


class _Waiting(NamedTuple):
    since: float
    changed_at: float
    memory_seq: int


def update_snapshot(database: Database, subject: Subject, row: SubjectRow) -> bool:
    """Whether it wrote one. It starts from the last, if that is still there."""
    format, cached = snapshot.snapshot_format(), CachedSubject()
    with database.connection() as connection:
        if row.memory_seq - snapshots.snapshot_seq(connection, subject.id, format) < MOST_BEHIND:
            return False
        claim = snapshots.claim_snapshot(connection, subject.id)
    table, _ = cached.refresh(database, subject, row.memory_seq, max_records=0)
    if table.size() > MAX_BYTES:
        return False
    with database.connection() as connection:
        return snapshots.save_snapshot(connection, subject, claim, format, cached.seq, snapshot.encode(table))


class Snapshots:
    """Works on a thread of its own, since a first snapshot takes seconds."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._waiting: dict[str, _Waiting] = {}
        self._resting_until: dict[str, float] = {}
        self._working: threading.Thread | None = None

    def start(self) -> None:
        """Takes up what an upgrade or a stopped worker has left."""
        with self._stores.database.connection() as connection:
            ids = snapshots.large_subjects(connection, SNAPSHOT_MEMORIES)
            self.notice(read_subjects(connection, ids).values())

    def notice(self, rows: Iterable[SubjectRow]) -> None:
        now = time.monotonic()
        for row in rows:
            known = self._waiting.get(row.id)
            if row.last_number >= SNAPSHOT_MEMORIES and (known is None or known.memory_seq != row.memory_seq):
                self._waiting[row.id] = _Waiting(known.since if known else now, now, row.memory_seq)

    def tick(self) -> None:
        if self._working is not None and self._working.is_alive():
            return
        now = time.monotonic()
        self._resting_until = {id: until for id, until in self._resting_until.items() if until > now}
        due = [
            id
            for id, waiting in self._waiting.copy().items()
            if id not in self._resting_until
            and (now > waiting.changed_at + _QUIET_SECONDS or now > waiting.since + _LONGEST_WAIT_SECONDS)
        ]
        if due:
            self._working = threading.Thread(target=self._update, args=(due,), name="snapshots", daemon=True)
            self._working.start()

    def _update(self, ids: list[str]) -> None:
        database = self._stores.database
        for id in ids:
            waiting, started = self._waiting.pop(id), time.monotonic()
            try:
                with database.connection() as connection:
                    row = read_subjects(connection, [id]).get(id)
                if row and not row.fenced_at and (subject := self._stores.keyring.subjects.by_id(id)):
                    update_snapshot(database, subject, row)
            except ServiceUnavailable:
                self._waiting.setdefault(id, waiting)
                return
            except Exception as error:  # noqa: BLE001
                logger.warning(
                    "Subject %s gets no snapshot until it changes: %s", id, describe_failure(error)
                )
            now = time.monotonic()
            self._resting_until[id] = now + _REST * (now - started)
