"""Keeps recall's stored caches up: live sessions' recent turns in Valkey, and large subjects' snapshots."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.cache.session_state import SessionStateCache
from mnemolog.sinks.cache.turns import LIFETIME_SECONDS, TurnCache
from mnemolog.sinks.postgres.search import read_live_sessions
from mnemolog.sinks.postgres.subjects import SubjectRow, live_subjects, read_subjects
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.erasure_sink import ErasureSink, Removed
from mnemolog.stream_processors.snapshots import Snapshots


class CacheSink(ErasureSink):
    name = "cache"

    def __init__(self, stores: Stores, cache: TurnCache) -> None:
        super().__init__(stores)
        self._cache = cache
        self._snapshots = Snapshots(stores)
        # Also at each start, since the last worker may have died in the middle of one.
        self._refill = live_subjects(stores.database)

    def start(self) -> None:
        self._snapshots.start()

    def tick(self) -> None:
        super().tick()
        self._snapshots.tick()
        self._refill_a_page()

    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        self._snapshots.notice(row for _, row in subjects)
        self._write([row.id for _, row in subjects])

    def remove(self, removed: Removed) -> int:
        """The turns are written again without the deleted ones. A deleted session takes its state with it."""
        subject, counted = removed.subject, not removed.deletion.plain
        before = self._cache.keys_of(subject.id) if counted else set()
        self.follow([(subject, removed.row)])
        if removed.session_id is not None:
            SessionStateCache(self._cache).drop(subject, removed.session_id)
        return len(before - self._cache.keys_of(subject.id)) if counted else 0

    def purge(self, subject_id: str) -> int:
        return self._cache.purge(subject_id)

    def _refill_a_page(self) -> None:
        """Of a Valkey that was found empty or damaged."""
        if not self._cache.is_filled():
            # Marked first, so that a loss during the refill starts it again.
            self._cache.mark_filled()
            self._refill = live_subjects(self.stores.database)
        try:
            ids = next(self._refill, [])
            self.behind = bool(ids)
            if ids:
                self._write(ids)
        except BaseException:
            self._refill = live_subjects(self.stores.database)
            raise

    def _write(self, ids: Sequence[str]) -> None:
        since = datetime.now(UTC) - timedelta(seconds=LIFETIME_SECONDS)
        with self.stores.in_flight.writing(self.name, ids):
            with self.stores.database.connection() as connection:
                live = read_live_sessions(connection, ids, since)
            if later := self._cache.write(live):
                with self.stores.database.connection() as connection:
                    rows = read_subjects(connection, later)
                for id, row in rows.items():
                    if later[id] > row.memory_seq:  # No worker has written that.
                        self._cache.discard(id)
        if written := [id for id, sessions in live.items() if sessions.turns]:
            self.purge_if_erased(written)
