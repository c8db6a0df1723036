"""Gives each memory its vector, after the commit that made it recallable by keyword."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from mnemolog.language.embedders import Embedders
from mnemolog.language.indexing import embedding_text
from mnemolog.schemas.errors import ServiceUnavailable, describe_failure
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.spaces import Space, add_space
from mnemolog.sinks.postgres.subjects import Head, lock_heads, move_cursor, read_cursors, save_heads
from mnemolog.sinks.postgres.vectors import Unembedded, read_unembedded, store_vectors, touch_subjects
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.following import Follower

_TEXTS_A_CALL = 128
_LEAST_PAGE = 8
_TURN_SECONDS = 0.5
_YIELD_SECONDS = 3.0
_REST_SECONDS = 10.0

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Page:
    subject: Subject
    memories: list[Unembedded]
    start: int
    end: int
    more: bool


class Embed(Follower):
    """Subjects take turns. Storing a page changes the subject's row, which puts it at the back of the
    change stream for its next page, so a bulk import does not hold up another user's vector."""

    name = "embed"

    def __init__(self, stores: Stores, embedders: Embedders, model: str, url: str | None) -> None:
        super().__init__(stores)
        self._embedders = embedders
        self._configured = model, url
        self._put_off: set[str] = set()
        self._rest_until = 0.0

    def start(self) -> None:
        model, url = self._configured
        space = self.stores.spaces.active()
        if space is None or (space.model == model and space.url != url):
            with self.stores.database.connection() as connection:
                add_space(connection, model, url, self._embedders.get(model, url).width)
        elif space.model != model:
            logger.warning(space.mismatch(model))

    def follow(self, subjects: Sequence[tuple[Subject, Head]]) -> None:
        for space in self.stores.spaces.all(fresh=True):
            if space.active:
                self._take_turn(space, subjects)
            else:
                self._fill(space, subjects)

    def tick(self) -> None:
        if self._put_off and time.monotonic() > self._rest_until:
            with self.stores.database.connection() as connection:
                touch_subjects(connection, self._put_off)
            self._put_off.clear()

    def _fill(self, space: Space, subjects: Sequence[tuple[Subject, Head]]) -> None:
        """A model that `reembed` is changing to may fail. The one in use must not wait for it."""
        if time.monotonic() > self._rest_until:
            try:
                return self._take_turn(space, subjects)
            except Exception as error:  # noqa: BLE001
                logger.warning(
                    "The embedder %s will be tried again: %s", space.model, describe_failure(error)
                )
                self._rest_until = time.monotonic() + _REST_SECONDS
        self._put_off.update(subject.id for subject, _ in subjects)
        return None

    def _take_turn(self, space: Space, subjects: Sequence[tuple[Subject, Head]]) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        waiting = self._round(space, subjects)
        while waiting and time.monotonic() < deadline:
            waiting = self._round(space, waiting)

    def _round(self, space: Space, subjects: Sequence[tuple[Subject, Head]]) -> list[tuple[Subject, Head]]:
        """One page for each subject. Gives those that have more."""
        size = max(_LEAST_PAGE, _TEXTS_A_CALL // len(subjects))
        with self.stores.database.connection() as connection:
            cursors = read_cursors(connection, space.embed_follower, (head.id for _, head in subjects))
            pages = []
            for subject, head in subjects:
                if (start := cursors[head.id]) < head.memory_seq:
                    found = read_unembedded(connection, subject, space, start, size)
                    more = len(found) == size
                    pages.append(
                        _Page(subject, found, start, found[-1].seq if more else head.memory_seq, more)
                    )
        if any(page.more for page in pages):
            self._let_ingest_go_first()
        group: list[_Page] = []
        for page in pages:
            group.append(page)
            if page is pages[-1] or sum(len(each.memories) for each in group) >= _TEXTS_A_CALL:
                self._store(space, group)
                group = []
        unfinished = {page.subject.id for page in pages if page.more}
        return [(subject, head) for subject, head in subjects if head.id in unfinished]

    def _let_ingest_go_first(self) -> None:
        """Under a bulk write. Even at low priority the model slows ingest, through the caches they share."""
        deadline = time.monotonic() + _YIELD_SECONDS
        with suppress(ServiceUnavailable):
            while self.stores.undecided() > 1 and time.monotonic() < deadline:
                time.sleep(0.15)

    def _store(self, space: Space, pages: Sequence[_Page]) -> None:
        texts = [embedding_text(memory.record) or "" for page in pages for memory in page.memories]
        vectors = self._embedders.get(space.model, space.url).embed(texts) if texts else None
        # The lock comes after the slow part, so ingest never waits for the model. The fence is read
        # under it: a vector that was in flight during an erasure is dropped here.
        with self.stores.database.transaction() as connection:
            heads = lock_heads(connection, {page.subject.id: page.subject.tenant for page in pages})
            changed, first = [], 0
            for page in pages:
                head, last = heads[page.subject.id], first + len(page.memories)
                if head.fenced_at is None:
                    if vectors is not None and page.memories:
                        store_vectors(
                            connection, page.subject, head, space, page.memories, vectors[first:last]
                        )
                    stands, _ = move_cursor(connection, space.embed_follower, head.id, page.start, page.end)
                    if page.memories or stands != page.end:
                        changed.append(head)
                first = last
            save_heads(connection, changed)
