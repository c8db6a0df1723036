"""The Milvus sink: keeps Milvus equal to the vectors and filter fields in Postgres."""

import logging
import time
from collections.abc import Sequence

from mnemolog.schemas.access import audience_of
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus import VectorIndex, VectorRow
from mnemolog.sinks.postgres import removals
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.postgres.subjects import (
    SubjectRow,
    live_subjects,
    move_cursor,
    read_cursors,
    touch_subjects,
)
from mnemolog.sinks.postgres.vectors import Vectored, read_changed
from mnemolog.sinks.stores import Stores
from mnemolog.sinks.tags import tags_of
from mnemolog.stream_processors.erasure_sink import ErasureSink, Removed

_PAGE = 500
_IDLE_SECONDS = 1.0

logger = logging.getLogger(__name__)


class MilvusSink(ErasureSink):
    name = "milvus"

    def __init__(self, stores: Stores, index: VectorIndex) -> None:
        super().__init__(stores)
        self._index = index
        self._ensured: set[int] = set()
        self._written_at = 0.0
        self._emptied: set[str] = set()  # subjects whose rows are to be written again

    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        for space in self._spaces():
            with self.stores.database.connection() as connection:
                cursors = read_cursors(connection, space.milvus_follower, (row.id for _, row in subjects))
            for subject, row in subjects:
                cursor: int | None = cursors[row.id]
                while cursor is not None and cursor < row.seq:
                    cursor = self._write_page(space, subject, cursor, row.seq)
                    self.answer_requests()

    def purge(self, subject_id: str) -> int:
        return self._index.purge(subject_id)

    def remove(self, removed: Removed) -> int:
        if not removed.memories:
            return 0
        index, subject_id = self._index, removed.subject.id
        numbers, spaces = [memory.number for memory in removed.memories if memory.deleted], index.spaces()
        count = sum(index.count(space, subject_id, numbers) for space in spaces)
        if not removed.deletion.plain:
            self._rewrite(removals.Rewrite(subject_id, removed.row.log_position))
        elif count:
            for space in spaces:
                index.delete(space, subject_id, numbers)
                if index.count(space, subject_id, numbers):
                    raise ServiceUnavailable("Milvus still has a deleted memory; retry.")
        return count

    def tick(self) -> None:
        self._spaces()
        super().tick()
        self._rewrite_one_due()
        # Now, and not when the change record comes: the change stream may be down.
        emptied, self._emptied = self._emptied, set()
        self.look_at(emptied)
        # Milvus Lite searches unflushed rows thirty times slower.
        if time.monotonic() - self._written_at > _IDLE_SECONDS:
            self._index.flush()
        self._index.compact_if_due()

    def _rewrite_one_due(self) -> None:
        """For the deletions that have no certificate, gathered so that a subject pays once for many."""
        with self.stores.database.connection() as connection:
            claimed = removals.claim_rewrite(connection)
            self.behind = claimed is not None
            if claimed is not None and not self._index.lite:  # a server compacts its files
                removals.finish_rewrite(connection, claimed)
                return
        if claimed is not None and not self.stores.in_flight.locks(self.name, [claimed.subject]):
            self._rewrite(claimed)

    def _rewrite(self, rewrite: removals.Rewrite) -> None:
        """Milvus Lite gives up bytes only with a whole partition. So all of the subject's rows go, and the
        remaining ones are then written again from Postgres."""
        # Before, so that a crash cannot leave Milvus empty and thought full. After, for a writer in between.
        self._rewind(rewrite.subject)
        self._index.purge(rewrite.subject)
        self._rewind(rewrite.subject)
        self._emptied.add(rewrite.subject)
        with self.stores.database.connection() as connection:
            removals.finish_rewrite(connection, rewrite)

    def _rewind(self, subject_id: str) -> None:
        """The change record brings a worker back to the subject, even if this one crashes."""
        with self.stores.database.transaction() as connection:
            touch_subjects(connection, [subject_id])
            removals.rewind_milvus(connection, subject_id)

    def _spaces(self) -> list[EmbeddingSpace]:
        spaces = self.stores.spaces.all(fresh=True)
        for space in spaces:
            if not self._index.has(space.id):
                # First, so that a crash cannot leave an empty collection that is thought full.
                self._start_again(space)
                self._ensured.discard(space.id)
            if space.id not in self._ensured:
                self._index.ensure(space.id, space.width)
                self._ensured.add(space.id)
        return spaces

    def _start_again(self, space: EmbeddingSpace) -> None:
        """Has all rows of a missing collection written again. A new space has none."""
        lost = 0
        for ids in live_subjects(self.stores.database):
            with self.stores.database.transaction() as connection:
                cursors = read_cursors(connection, space.milvus_follower, ids)
                begun = [id for id in ids if cursors[id]]
                touch_subjects(connection, begun)
                removals.rewind_space(connection, begun, space.milvus_follower)
            lost += len(begun)
        if lost:
            logger.warning("Milvus has lost space %d; %d subjects are written again", space.id, lost)

    def _write_page(self, space: EmbeddingSpace, subject: Subject, start: int, end: int) -> int | None:
        """Gives where the cursor stands afterwards, or None if the subject was erased meanwhile."""
        # 1. Write. 2. Move the cursor, which fails if another worker has written since. A crash between the
        # two repeats the write.
        with self.stores.in_flight.writing(self.name, [subject.id]):
            with self.stores.database.connection() as connection:
                changed = read_changed(connection, subject, space, start, _PAGE)
            if changed.present:
                self._index.upsert(space.id, subject, [vector_row(subject, each) for each in changed.present])
            if changed.absent:
                self._index.delete(space.id, subject.id, changed.absent)
        if changed.present or changed.absent:
            self._written_at = time.monotonic()
        with self.stores.database.connection() as connection:
            cursor, fenced = move_cursor(
                connection, space.milvus_follower, subject.id, start, changed.until or end
            )
        if fenced and changed.present:
            self.purge_if_erased([subject.id])
        return None if fenced else cursor


def vector_row(subject: Subject, vectored: Vectored) -> VectorRow:
    record = vectored.record
    return VectorRow(
        number=record.number,
        version=record.version,
        seq=vectored.seq,
        status=record.status,
        kind=record.kind,
        audience=audience_of(record.visibility, record.agent_id, record.shared_with),
        agent=record.agent_id,
        time=record.time,
        expires_at=record.expires_at,
        vector=vectored.vector,
        tags=tags_of(subject, record),
    )
