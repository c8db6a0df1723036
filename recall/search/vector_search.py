"""The memories nearest to a query. The embedder and Milvus work on other threads, against a deadline.

A subject's first recall asks Milvus. Its second loads its vectors, unless it is too large, and once they
are cached they are compared in this process, which finds the same.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from mnemolog.language.models import Embedder
from mnemolog.recall.cache.columns import KIND
from mnemolog.recall.cache.subjects import MAX_VECTORS
from mnemolog.recall.cache.table import Mask, Places, Scores, Selection
from mnemolog.recall.cues import Cues
from mnemolog.recall.query import Progress, Query
from mnemolog.recall.ranking.calibration import Language, Scale, language_of, scale_of
from mnemolog.recall.ranking.scores import FirstPass, Vectors, best
from mnemolog.recall.search.candidates import Candidates
from mnemolog.recall.search.filters import pushed_down
from mnemolog.recall.search.query_batches import Batches
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks import metrics
from mnemolog.sinks.milvus import VectorFilter, VectorIndex
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.faults import is_refilling
from mnemolog.sinks.postgres.spaces import EmbeddingSpace

_PING_EVERY_SECONDS = 0.25
# Long enough to hear that a server refuses connections. One that hangs is named by later recalls.
_PING_WAIT_SECONDS = 0.02
_OUTAGE_SECONDS = 2.0  # for which a failed ping counts
_RELOAD_SECONDS = 10.0
# Milvus's search is exact, so it takes longer for a larger subject.
_SECONDS_A_ROW = 20e-6

Search = Future[list[tuple[int, float]]]  # the numbers and cosines that Milvus finds


class Embedding(NamedTuple):
    """A query's vector, on its way."""

    space: EmbeddingSpace
    vector: Future[Scores]


class _Fetched(NamedTuple):
    places: Places
    slots: Places  # the row of `matrix` for each place
    matrix: Scores


class VectorSearch:
    """Safe to share between threads."""

    def __init__(
        self,
        database: Database,
        milvus: VectorIndex,
        active_space: Callable[[], EmbeddingSpace | None],
        embedder_of: Callable[[EmbeddingSpace], Embedder],
    ) -> None:
        self._database, self._milvus = database, milvus
        self._active_space, self._embedder_of = active_space, embedder_of
        self._scales: dict[tuple[str, str | None, Language], Scale] = {}  # by model and endpoint
        self._next_ping = self._unavailable_until = -inf
        # Apart, so that calls which hang on one cannot take the other's threads.
        self._embedding = ThreadPoolExecutor(8, "recall-embed")
        self._searching = ThreadPoolExecutor(16, "recall-milvus")
        self._loading = ThreadPoolExecutor(1, "recall-load")
        self._batches: dict[EmbeddingSpace, Batches[Cues, Scores]] = {}

    def embed(self, query: Query) -> Embedding | None:
        """None if vector search is off, or nothing was ever embedded."""
        space = self._active_space() if query.policy.recall.use_vectors else None
        if space is None:
            return None
        if not query.cues.is_short:  # it would hold up the others in its batch
            return Embedding(space, self._embedding.submit(lambda: self._embed(space, [query.cues])[0]))
        batches = self._batches.get(space) or self._batches.setdefault(
            space, Batches(partial(self._embed, space), self._embedding)
        )
        return Embedding(space, batches.submit(query.cues))

    def search(
        self,
        query: Query,
        progress: Progress,
        embedding: Embedding,
        subjects: Sequence[Candidates],
        first: FirstPass,
        meanwhile: Callable[[], object],
    ) -> Vectors | None:
        """Milvus only proposes: the vectors that are scored are Postgres's, of the current text."""
        rows, space = first.rows, embedding.space
        until = progress.store_deadline(more=_SECONDS_A_ROW * len(rows))
        eligible = [first.eligible & (rows.source == at) for at in range(len(subjects))]
        searches = {
            at: self._ask_milvus(query, embedding, own, rows["number"][eligible[at]], until)
            for at, own in enumerate(subjects)
            if eligible[at].any() and not self._compares_here(query, own, space)
        }
        ping = None if searches else self._ping_if_due()
        # All that needs no query vector is done first, while the embedder and Milvus work.
        meanwhile()
        shortlist = first.shortlist
        fetched = [
            self._fetch(own, space, rows, at, shortlist if at in searches else shortlist | eligible[at])
            for at, own in enumerate(subjects)
        ]
        vector = progress.wait_for("embedder", embedding.vector, until)
        if vector is None:
            return None
        progress.step("embed", source="embedder")

        nearest, source = np.zeros(len(rows), bool), "process"
        for at, own in enumerate(subjects):
            hits = progress.wait_for("milvus", searches[at], until) if at in searches else None
            if hits is not None:
                current = eligible[at] & np.isin(rows["number"], [number for number, _ in hits])
                nearest |= current
                source = "milvus"
                if query.request.filters is None and not query.looks_back:  # else a hit may fail otherwise
                    metrics.candidates.labels("current").inc(kept := int(current.sum()))
                    metrics.candidates.labels("stale").inc(max(0, len(hits) - kept))
                continue
            if at in searches and np.count_nonzero(first.eligible) <= query.sizes.few_vectors:
                fetched[at] = self._fetch(own, space, rows, at, eligible[at])
            count = max(query.sizes.nearest, query.request.top_k)
            nearest[_nearest(fetched[at], eligible[at], vector, count)] = True
        if "milvus" in progress.degraded:
            source = "postgres"
        elif not searches and self._is_unavailable(ping):
            progress.degrade("milvus")
        progress.step("vectors", int(nearest.sum()), source)

        pool = first.pool(nearest)
        fetched = [self._fetch(own, space, rows, at, pool) for at, own in enumerate(subjects)]
        matrices = [each.matrix.take(each.slots, axis=0) for each in fetched]
        matrix = matrices[0] if len(matrices) == 1 else np.concatenate(matrices)
        return Vectors(
            vector,
            np.concatenate([each.places for each in fetched]),
            matrix,
            self._scales[space.model, space.url, language_of(query.cues.question)],
        )

    def calibrate(
        self,
        embedder: Embedder,
        model: str,
        url: str | None,
        languages: Iterable[Language] = get_args(Language),
    ) -> None:
        """Once for each model. Called ahead of time, it spares the first recall the wait."""
        for language in languages:
            if (model, url, language) not in self._scales:
                self._scales[model, url, language] = scale_of(embedder, language)

    def close(self) -> None:
        for pool in (self._embedding, self._searching, self._loading):
            pool.shutdown(wait=False, cancel_futures=True)

    def _embed(self, space: EmbeddingSpace, queries: Sequence[Cues]) -> list[Scores]:
        embedder, passages = self._embedder_of(space), [cues.passages() for cues in queries]
        rows = iter(embedder.embed([text for each in passages for text in each]))
        self.calibrate(embedder, space.model, space.url, {language_of(cues.question) for cues in queries})
        vectors = [
            np.array(list(each.values()), np.float32) @ np.array([next(rows) for _ in each])
            for each in passages
        ]
        return [vector / np.linalg.norm(vector) for vector in vectors]

    def _compares_here(self, query: Query, own: Candidates, space: EmbeddingSpace) -> bool:
        """If too many of a known subject's vectors are not cached, they start to load for a later recall."""
        cached = own.cached
        missing = cached.missing_vectors(space) if len(own.table) <= MAX_VECTORS else None
        if missing is None:
            return False
        if missing > query.sizes.few_vectors and time.monotonic() > cached.loading_until:
            cached.loading_until = time.monotonic() + _RELOAD_SECONDS
            self._loading.submit(cached.load_vectors, self._database, own.subject, space)
        return missing <= query.sizes.few_vectors

    def _ask_milvus(
        self, query: Query, embedding: Embedding, own: Candidates, numbers: NDArray[np.int32], until: float
    ) -> Search:
        narrowed = len(numbers) < np.count_nonzero(own.visible) or query.looks_back
        where = VectorFilter(
            audiences=query.audiences,
            statuses=set(own.stored_statuses),
            kinds=None if query.include_working else [kind for kind in KIND if kind != "working"],
            alive_at=own.alive_at,
        )
        widening = 1.0
        if narrowed and len(numbers) <= query.sizes.few_vectors:
            where = replace(where, numbers=set(numbers.tolist()))
        elif narrowed:
            widening = min(len(own.table) / len(numbers), 16)
        if where.numbers is None and not query.looks_back:
            where = pushed_down(query.filter, own.subject, where)
        limit = int(max(query.sizes.nearest, query.request.top_k) * widening)

        def ask() -> list[tuple[int, float]]:
            with self._database.connection() as connection:
                if is_refilling(connection, own.subject.id, embedding.space):
                    raise ServiceUnavailable("Milvus has yet to get this subject's rows again.")
            vector = embedding.vector.result(max(until - time.monotonic(), 0))
            timeout = max(until - time.monotonic(), 0.001)
            with metrics.vector_searches.time():
                return self._milvus.search(embedding.space.id, own.subject, vector, limit, where, timeout)

        return self._searching.submit(ask)

    def _ping_if_due(self) -> Future[None] | None:
        """So that `degraded` names an outage for a cached subject too."""

        def ping() -> None:
            try:
                self._milvus.ping()
                self._unavailable_until = -inf
            except ServiceUnavailable:
                self._unavailable_until = time.monotonic() + _OUTAGE_SECONDS
            finally:
                self._next_ping = time.monotonic() + _PING_EVERY_SECONDS

        if time.monotonic() < self._next_ping:
            return None
        self._next_ping = inf
        return self._searching.submit(ping)

    def _is_unavailable(self, ping: Future[None] | None) -> bool:
        if ping is not None:
            wait([ping], _PING_WAIT_SECONDS)
        return time.monotonic() < self._unavailable_until

    def _fetch(
        self, own: Candidates, space: EmbeddingSpace, rows: Selection, at: int, wanted: Mask
    ) -> _Fetched:
        """The vectors of one subject's `wanted` rows, from Postgres where they are not cached."""
        places = np.flatnonzero(wanted & (rows.source == at) & rows["embedded"])
        vectors, slots = own.cached.vectors_of(
            self._database, own.subject, space, rows["number"][places], rows["seq"][places]
        )
        return _Fetched(places[slots >= 0], slots[slots >= 0], vectors.matrix)


def _nearest(fetched: _Fetched, allowed: Mask, vector: Scores, count: int) -> Places:
    """What Milvus would propose. A memory's versions share one vector, and count once."""
    chosen = np.zeros(len(fetched.matrix), bool)
    chosen[fetched.slots[allowed[fetched.places]]] = True
    slots = best(fetched.matrix @ vector, chosen, count)
    chosen[:] = False
    chosen[slots] = True
    nearest: Places = fetched.places[chosen[fetched.slots] & allowed[fetched.places]]
    return nearest
