"""The Milvus sink: keeps Milvus equal to the vectors and filter fields in Postgres."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence

from mnemolog.schemas.access import audience_of
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus import VectorIndex, VectorRow
from mnemolog.sinks.postgres import faults, removals
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.postgres.subjects import (
    SubjectRow,
    live_subjects,
    move_cursors,
    read_cursors,
    rewind_cursors,
    touch_subjects,
)
from mnemolog.sinks.postgres.vectors import VectorChanges, Vectored, read_changed, resend_vectors
from mnemolog.sinks.stores import Stores
from mnemolog.sinks.tags import tags_of
from mnemolog.stream_processors.erasure_sink import ErasureSink, Removed

_PAGE = 500
_IDLE_SECONDS = 1.0

logger = logging.getLogger(__name__)


class MilvusSink(ErasureSink):
    name = "milvus"
    gather_polls = 0.4
    patience_seconds = 60.0

    def __init__(self, stores: Stores, index: VectorIndex) -> None:
        super().__init__(stores)
        self._index = index
        self._ensured: set[int] = set()
        self._written_at = 0.0
        self._resent: set[str] = set()  # subjects with rows that are to be written again

    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        for space in self._spaces():
            with self.stores.database.connection() as connection:
                cursors = read_cursors(connection, space.milvus_follower, (row.id for _, row in subjects))
            while behind := {
                subject: (cursors[row.id], row.seq)
                for subject, row in subjects
                if cursors.get(row.id, row.seq) < row.seq
            }:
                page = _first_page(behind)
                for subject in page:
                    del cursors[subject.id]  # for good if it was erased meanwhile
                cursors |= self._write(space, page)
                self.answer_requests()

    def purge(self, subject_id: str) -> int:
        return self._index.purge(subject_id)

    def remove(self, removed: Removed) -> int:
        """A memory that only lost a part goes too, and is written again from Postgres as it now is."""
        if not removed.memories:
            return 0
        index, subject_id, count = self._index, removed.subject.id, 0
        deleted = [memory.number for memory in removed.memories if memory.deleted]
        changed = [memory.number for memory in removed.memories if not memory.deleted]
        for space in index.spaces():
            count += index.count(space, subject_id, deleted)
            index.delete(space, subject_id, deleted + changed)
            if index.count(space, subject_id, deleted):
                raise ServiceUnavailable("Milvus still has a deleted memory; retry.")
            if changed:
                with self.stores.database.transaction() as connection:
                    resend_vectors(connection, removed.row, space, changed)
                self._resent.add(subject_id)
        return count

    def compact(self, subject_ids: Collection[str]) -> None:
        self._index.compact_subjects(subject_ids)

    def tick(self) -> None:
        self._spaces()
        super().tick()
        self._compact_due()
        # Now, and not when the change record comes: the change stream may be down.
        resent, self._resent = self._resent, set()
        self.look_at(resent)
        if time.monotonic() - self._written_at > _IDLE_SECONDS:
            self._index.flush_if_due()

    def _compact_due(self) -> None:
        """For the deletions that have no certificate, and so can wait for many others."""
        with self.stores.database.connection() as connection:
            claimed = removals.claim_rewrites(connection, _PAGE)
        self.behind = bool(claimed)
        if ready := [each for each in claimed if not self.stores.in_flight.locks(self.name, [each.subject])]:
            ids = [each.subject for each in ready]
            self.look_at(ids)
            self.compact(ids)
            with self.stores.database.connection() as connection:
                removals.finish_rewrites(connection, ready)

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
                rewind_cursors(connection, [space.milvus_follower], begun)
                if space.active:
                    faults.note_refill(connection, begun)
            lost += len(begun)
        if lost:
            logger.warning("Milvus has lost space %d; %d subjects are written again", space.id, lost)

    def _write(self, space: EmbeddingSpace, spans: Mapping[Subject, tuple[int, int]]) -> dict[str, int]:
        """Writes up to a page of each subject's changes. Gives the new cursors of the unfenced."""
        # 1. Write. 2. Move the cursors, which fails if another worker has written since. A crash between the
        # two repeats the write.
        with self.stores.in_flight.writing(self.name, [subject.id for subject in spans]):
            with self.stores.database.connection() as connection:
                starts = {subject: start for subject, (start, _) in spans.items()}
                changes = read_changed(connection, space, starts, _PAGE)
            self._apply(space, changes)
        moves = {
            subject.id: (start, changes[subject].until or end) for subject, (start, end) in spans.items()
        }
        with self.stores.database.connection() as connection:
            cursors = move_cursors(connection, space.milvus_follower, moves)
        if fenced := [each.id for each, own in changes.items() if own.present and each.id not in cursors]:
            self.purge_if_erased(fenced)
        return cursors

    def _apply(self, space: EmbeddingSpace, changes: Mapping[Subject, VectorChanges]) -> None:
        rows = {
            subject: [vector_row(subject, each) for each in own.present] for subject, own in changes.items()
        }
        self._index.upsert(space.id, rows)
        self._index.delete_of(space.id, {subject.id: own.absent for subject, own in changes.items()})
        if any(own.present or own.absent for own in changes.values()):
            self._written_at = time.monotonic()


def _first_page(spans: Mapping[Subject, tuple[int, int]]) -> dict[Subject, tuple[int, int]]:
    """Those with the fewest changes, up to about a page in all. So few changes never wait for many."""
    page: dict[Subject, tuple[int, int]] = {}
    room = _PAGE
    for subject, (start, end) in sorted(spans.items(), key=lambda each: each[1][1] - each[1][0]):
        if page and end - start > room:
            break
        page[subject], room = (start, end), room - (end - start)
    return page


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
