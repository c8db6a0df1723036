"""Gives each memory its vector, and each turn its findings, after the commit that made it recallable."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from mnemolog.language.embedders import Embedders
from mnemolog.language.indexing import embedding_text
from mnemolog.schemas.errors import describe_failure
from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks.postgres import embed_queue
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.spaces import EmbeddingSpace, add_space
from mnemolog.sinks.postgres.subjects import (
    SubjectRow,
    lock_subjects,
    move_cursors,
    read_cursors,
    read_subjects,
    save_subjects,
)
from mnemolog.sinks.postgres.vectors import NewVectors, Unembedded, read_unembedded, store_vectors
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.cdc import CdcProcessor
from mnemolog.stream_processors.machine_load import Crowding
from mnemolog.stream_processors.turn_reader import TurnReader

_TEXTS_A_CALL = 192
_LIVE_TEXTS = 24  # of one subject
_YIELD_SECONDS = 3.0
_REST_SECONDS = 10.0

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Page:
    subject: Subject
    memories: list[Unembedded]
    start: int
    end: int
    row: SubjectRow  # as it was before the memories were read


class Embed(CdcProcessor):
    """A few new texts are embedded at once. A subject with many joins a queue, which is worked off between
    batches, a page a turn. So a bulk import holds up another user's vector by one page at most."""

    name = "embed"
    gather_polls = 0.08
    patience_seconds = 60.0

    def __init__(self, stores: Stores, embedders: Embedders, model: str, url: str | None) -> None:
        super().__init__(stores)
        self._embedders = embedders
        self._reader = TurnReader(stores, embedders)
        self._configured = model, url
        self._rest_until = 0.0
        self._crowding = Crowding()
        self._yield_until: float | None = None

    def start(self) -> None:
        model, url = self._configured
        space = self.stores.spaces.active()
        if space is None or (space.model == model and space.url != url):
            with self.stores.database.connection() as connection:
                add_space(connection, model, url, self._embedders.get(model, url).width)
        elif space.model != model:
            logger.warning(space.mismatch(model))

    def fault(self) -> str | None:
        return self._reader.fault()

    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        for space in self.stores.spaces.all(fresh=True):
            if pages := self._take_or_queue(space, subjects):
                self._store(space, pages, queued=False)

    def tick(self) -> None:
        if self.behind and self._gives_way():
            time.sleep(0.25)
            return
        self.behind = False
        for space in self.stores.spaces.all():
            if space.active:
                self._take_turn(space)
            elif time.monotonic() > self._rest_until:
                self._fill(space)

    def _take_or_queue(
        self, space: EmbeddingSpace, subjects: Sequence[tuple[Subject, SubjectRow]]
    ) -> list[_Page]:
        """The pages of the subjects that are nearly up to date."""
        pages: list[_Page] = []
        room = _TEXTS_A_CALL if space.active else 0
        with self.stores.database.connection() as connection:
            cursors = embed_queue.unqueued(connection, space, (head.id for _, head in subjects))
            behind = {
                head.id: head.memory_seq - cursors.get(head.id, head.memory_seq) for _, head in subjects
            }
            changed = sorted(
                (one for one in subjects if behind[one[1].id] > 0), key=lambda one: behind[one[1].id]
            )
            left = changed
            while left and room > 0:
                # As many as surely fit. Not every change has a new text, so there may be room for more.
                most = accumulate(min(behind[head.id], _LIVE_TEXTS) for _, head in left)
                count = max(sum(texts <= room for texts in most), 1)
                for page in _read(connection, space, left[:count], cursors, _LIVE_TEXTS):
                    if page.end == page.row.memory_seq:
                        pages.append(page)
                        room -= len(page.memories)
                left = left[count:]
            later = {head.id for _, head in changed} - {page.subject.id for page in pages}
            embed_queue.enqueue(connection, space, later)
        self.behind |= bool(later)
        return pages

    def _gives_way(self) -> bool:
        """Even at low priority the model slows a bulk write, through the caches that they share.

        Load alone is no reason: much of it may be the sinks', on this processor's own vectors.
        """
        self._yield_until = self._yield_until or time.monotonic() + _YIELD_SECONDS
        may_wait = time.monotonic() < self._yield_until
        if may_wait and self._crowding.is_crowded() and self.stores.undecided():
            return True
        self._yield_until = None
        return False

    def _fill(self, space: EmbeddingSpace) -> None:
        """A model that `reembed` is changing to may fail. The one in use must not wait for it."""
        try:
            self._take_turn(space)
        except Exception as error:  # noqa: BLE001
            logger.warning("The embedder %s will be tried again: %s", space.model, describe_failure(error))
            self._rest_until = time.monotonic() + _REST_SECONDS

    def _take_turn(self, space: EmbeddingSpace) -> None:
        """A page from the front of the queue: of one subject, or of several that have few texts."""
        by_id = self.stores.keyring.subjects.by_id
        with self.stores.database.connection() as connection:
            if not (ids := embed_queue.claim(connection, space, _TEXTS_A_CALL)):
                return
            self.behind = True
            heads = read_subjects(connection, ids)
            cursors = read_cursors(connection, space.embed_follower, ids)
            live = {id: (s, head) for id, head in heads.items() if not head.fenced_at and (s := by_id(id))}
            while True:
                try:
                    pages = _read(connection, space, list(live.values()), cursors, _TEXTS_A_CALL)
                    break
                except BrokenSeal as error:
                    if (damaged := error.subject_id) not in live:
                        raise
                    self.set_aside(damaged, error)
                    del live[damaged]
            embed_queue.dequeue(connection, space, set(ids) - live.keys())
        if pages:
            self._store(space, pages, queued=True)

    def _embed(self, space: EmbeddingSpace, pages: Sequence[_Page]) -> NDArray[np.float32]:
        """The reader goes first, since its pass over a turn also gives that turn's vector."""
        memories = [(page.subject, memory.record) for page in pages for memory in page.memories]
        vectors = np.empty((len(memories), space.width), np.float32)
        read = self._reader.read(space, memories)
        for place, vector in read.items():
            vectors[place] = vector
        if others := [place for place in range(len(memories)) if place not in read]:
            texts = [embedding_text(memories[place][1]) or "" for place in others]
            rows = [page.row for page in pages if page.memories]
            with self.stores.in_flight.to_model(rows) if space.url else nullcontext():
                vectors[others] = self._embedders.get(space.model, space.url).embed(texts)
        return vectors

    def _store(self, space: EmbeddingSpace, pages: Sequence[_Page], *, queued: bool) -> None:
        vectors = self._embed(space, pages)
        # The lock comes after the slow part, so ingest never waits for the model. The fence is read
        # under it: a vector that was in flight during an erasure is dropped here.
        with self.stores.database.transaction() as connection:
            heads = lock_subjects(connection, {page.subject.id: page.subject.tenant for page in pages})
            moves = {page.subject.id: (page.start, page.end) for page in pages}
            cursors = move_cursors(connection, space.embed_follower, moves)
            ends = list(accumulate(len(page.memories) for page in pages))
            new, unfinished = [], set()
            for page, own in zip(pages, np.split(vectors, ends[:-1]), strict=True):
                if (head := heads[page.subject.id]).fenced_at is None:
                    if page.memories:
                        new.append(NewVectors(page.subject, head, page.memories, own))
                    # Changes to a queued subject are passed over, so it leaves only if none has come.
                    if cursors[head.id] < (head.memory_seq if queued else page.end):
                        unfinished.add(head.id)
            store_vectors(connection, space, new)
            embed_queue.dequeue(connection, space, heads.keys() - unfinished if queued else ())
            embed_queue.enqueue(connection, space, unfinished)
            save_subjects(connection, [each.row for each in new])
        self.behind |= bool(unfinished)


def _read(
    connection: Connection,
    space: EmbeddingSpace,
    subjects: Sequence[tuple[Subject, SubjectRow]],
    cursors: Mapping[str, int],
    size: int,
) -> list[_Page]:
    found = read_unembedded(
        connection, space, {subject: cursors[subject.id] for subject, _ in subjects}, size
    )
    return [
        _Page(subject, own, cursors[head.id], own[-1].seq if len(own) == size else head.memory_seq, head)
        for (subject, head), own in zip(subjects, found.values(), strict=True)
    ]
