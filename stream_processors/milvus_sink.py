"""The Milvus sink: keeps Milvus equal to the vectors and filter fields in Postgres."""

import time
from collections.abc import Sequence

from mnemolog.schemas.access import audience_of
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus import VectorIndex, VectorRow
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.postgres.subjects import SubjectRow, move_cursor, read_cursors
from mnemolog.sinks.postgres.vectors import Vectored, read_changed
from mnemolog.sinks.stores import Stores
from mnemolog.sinks.tags import tags_of
from mnemolog.stream_processors.cdc import CdcProcessor, Removed
from mnemolog.stream_processors.milvus_erasure import forget_vectors

_PAGE = 500
_IDLE_SECONDS = 1.0


class MilvusSink(CdcProcessor):
    name = "milvus"

    def __init__(self, stores: Stores, index: VectorIndex) -> None:
        super().__init__(stores)
        self._index = index
        self._ensured: set[int] = set()
        self._written_at = 0.0

    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        for space in self._spaces():
            with self.stores.database.connection() as connection:
                cursors = read_cursors(connection, space.milvus_follower, (row.id for _, row in subjects))
            for subject, row in subjects:
                cursor: int | None = cursors[row.id]
                while cursor is not None and cursor < row.seq:
                    cursor = self._write_page(space, subject, cursor, row.seq)

    def purge(self, subject_id: str) -> int:
        return self._index.purge(subject_id)

    def forget(self, removed: Removed) -> int:
        return forget_vectors(self.stores, self._index, removed)

    def tick(self) -> None:
        self._spaces()
        # Milvus Lite searches unflushed rows thirty times slower.
        if time.monotonic() - self._written_at > _IDLE_SECONDS:
            self._index.flush()
        self._index.compact_if_due()

    def _spaces(self) -> list[EmbeddingSpace]:
        spaces = self.stores.spaces.all(fresh=True)
        for space in spaces:
            if space.id not in self._ensured:
                self._index.ensure(space.id, space.width)
                self._ensured.add(space.id)
        return spaces

    def _write_page(self, space: EmbeddingSpace, subject: Subject, start: int, end: int) -> int | None:
        """Gives where the cursor stands afterwards, or None if the subject was erased meanwhile."""
        with self.stores.database.connection() as connection:
            changed = read_changed(connection, subject, space, start, _PAGE)
        # 1. Write. 2. Move the cursor, which fails if another worker has written since, and look at
        # the fence again. A crash between the two repeats the write.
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
            self._index.purge(subject.id)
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
