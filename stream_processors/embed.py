"""Gives each memory its vector, and each turn its findings, after the commit that made it recallable."""

import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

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
from mnemolog.sinks.postgres.vectors import Unembedded, read_unembedded, store_vectors
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.cdc import CdcProcessor
from mnemolog.stream_processors.machine_load import Crowding
from mnemolog.stream_processors.turn_reader import TurnReader

_TEXTS_A_CALL = 192
_LIVE_TEXTS = 24  # of one subject
_SUBJECTS_A_CALL = 64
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
        later, room = [], _TEXTS_A_CALL if space.active else 0
        with self.stores.database.connection() as connection:
            cursors = embed_queue.unqueued(connection, space, (head.id for _, head in subjects))
            changed = [
                (s, head) for s, head in subjects if cursors.get(s.id, head.memory_seq) < head.memory_seq
            ]
            for subject, head in sorted(changed, key=lambda each: each[1].memory_seq - cursors[each[1].id]):
                page = (
                    _read(connection, space, subject, head, cursors[head.id], _LIVE_TEXTS) if room else None
                )
                if page is not None and page.end == head.memory_seq:
                    pages.append(page)
                    room = max(room - len(page.memories), 0)
                else:
                    later.append(head.id)
            embed_queue.enqueue(connection, space, later)
        self.behind |= bool(later)
        return pages

    def _gives_way(self) -> bool:
        """Even at low priority the model slows a bulk write, through the caches that they share."""
        self._yield_until = self._yield_until or time.monotonic() + _YIELD_SECONDS
        if self._crowding.is_crowded() and time.monotonic() < self._yield_until:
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
        """A page from the front of the queue, and more if that one is short."""
        pages: list[_Page] = []
        with self.stores.database.connection() as connection:
            for _ in range(_SUBJECTS_A_CALL):
                room = _TEXTS_A_CALL - sum(len(page.memories) for page in pages)
                if room < _TEXTS_A_CALL // 2 or (id := embed_queue.claim(connection, space)) is None:
                    break
                self.behind = True
                head = read_subjects(connection, [id]).get(id)
                if head and not head.fenced_at and (subject := self.stores.keyring.subjects.by_id(id)):
                    start = read_cursors(connection, space.embed_follower, [id])[id]
                    try:
                        pages.append(_read(connection, space, subject, head, start, room))
                        continue
                    except BrokenSeal as error:
                        self.set_aside(id, error)
                embed_queue.dequeue(connection, space, id)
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
            changed, unfinished, first = [], [], 0
            for page in pages:
                head, last = heads[page.subject.id], first + len(page.memories)
                finished = True
                if head.fenced_at is None:
                    if page.memories:
                        store_vectors(
                            connection, page.subject, head, space, page.memories, vectors[first:last]
                        )
                        changed.append(head)
                    # Changes to a queued subject are passed over, so it leaves only if none has come.
                    finished = cursors[head.id] >= (head.memory_seq if queued else page.end)
                if not finished:
                    unfinished.append(head.id)
                elif queued:
                    embed_queue.dequeue(connection, space, head.id)
                first = last
            embed_queue.enqueue(connection, space, unfinished)
            save_subjects(connection, changed)
        self.behind |= bool(unfinished)


def _read(
    connection: Connection, space: EmbeddingSpace, subject: Subject, head: SubjectRow, start: int, size: int
) -> _Page:
    found = read_unembedded(connection, subject, space, start, size)
    return _Page(subject, found, start, found[-1].seq if len(found) == size else head.memory_seq, head)
