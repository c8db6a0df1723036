"""The Valkey sink: keeps each live conversation session's recent turns equal to those in Postgres."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.cache.session_state import SessionStateCache
from mnemolog.sinks.cache.turns import LIFETIME_SECONDS, TurnCache
from mnemolog.sinks.postgres.search import read_live_sessions
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.cdc import CdcProcessor, Removed


class CacheSink(CdcProcessor):
    name = "cache"

    def __init__(self, stores: Stores, cache: TurnCache) -> None:
        super().__init__(stores)
        self._cache = cache
        self._purged_early: dict[str, int] = {}  # by subject, for the receipt that is still to come

    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        since = datetime.now(UTC) - timedelta(seconds=LIFETIME_SECONDS)
        with self.stores.database.connection() as connection:
            live = read_live_sessions(connection, (row.id for _, row in subjects), since)
        self._cache.write(live)
        # After the write: another worker may have purged the subject while this one was paused.
        if written := [id for id, sessions in live.items() if sessions.turns]:
            with self.stores.database.connection() as connection:
                subject_rows = read_subjects(connection, written)
            for row in subject_rows.values():
                if row.fenced_at is not None and (count := self._cache.purge(row.id)):
                    self._purged_early[row.id] = self._purged_early.get(row.id, 0) + count

    def forget(self, removed: Removed) -> int:
        """The turns are written again without the deleted ones. A deleted session takes its mood with it."""
        subject, counted = removed.subject, not removed.deletion.plain
        held = self._cache.keys_of(subject.id) if counted else set()
        self.follow([(subject, removed.row)])
        if removed.session_id is not None:
            SessionStateCache(self._cache).drop(subject, removed.session_id)
        return len(held - self._cache.keys_of(subject.id)) if counted else 0

    def purge(self, subject_id: str) -> int:
        return self._cache.purge(subject_id) + self._purged_early.pop(subject_id, 0)
