"""The vector side of a recall. The embedder and Milvus work on other threads, against a deadline."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from mnemolog.language.models import Embedder
from mnemolog.recall.calibration import unrelated_cosine
from mnemolog.recall.holdings import Holding
from mnemolog.recall.narrowing import pushed_down
from mnemolog.recall.ranking import NEAREST, Draft, Vectors
from mnemolog.recall.run import Run
from mnemolog.recall.table import KIND, Places, Scores
from mnemolog.recall.view import View
from mnemolog.recall.weights import fitted
from mnemolog.schemas.errors import MnemologError
from mnemolog.sinks.milvus import VectorFilter, VectorIndex
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.spaces import Space

# Up to this many memories are named to Milvus one by one, or without Milvus are compared here.
FEW = 2_000

log = logging.getLogger(__name__)
Result = TypeVar("Result")


def awaited(run: Run, part: str, future: Future[Result], seconds: float) -> Result | None:
    """The result, or None with the loss of `part` noted. An error's message may hold a user's text."""
    try:
        return future.result(max(seconds, 0))
    except (TimeoutError, MnemologError):
        future.cancel()
    except Exception as error:  # noqa: BLE001
        log.warning("recall went on without the %s, which raised %s", part, type(error).__name__)
    run.lose(part)
    return None


class Nearness:
    def __init__(
        self,
        database: Database,
        vector_index: VectorIndex,
        active_space: Callable[[], Space | None],
        embedder_of: Callable[[Space], Embedder],
    ) -> None:
        self.database, self.vector_index = database, vector_index
        self._active_space, self._embedder_of = active_space, embedder_of
        self.stretches: dict[int, float] = {}  # by space; see `Vectors.stretch`
        # Apart, so that calls which hang on one cannot take the other's threads.
        self._embedding = ThreadPoolExecutor(8, "recall-embed")
        self.searching = ThreadPoolExecutor(16, "recall-milvus")

    def begin(self, run: Run, text: str) -> "Probe | None":
        """None if vector search is off, or nothing was ever embedded."""
        space = self._active_space() if run.policy.use_vectors else None
        if space is None:
            return None
        return Probe(self, run, space, self._embedding.submit(self._embed, space, text))

    def close(self) -> None:
        for pool in (self._embedding, self.searching):
            pool.shutdown(wait=False, cancel_futures=True)

    def _embed(self, space: Space, text: str) -> Scores:
        embedder, weights = self._embedder_of(space), fitted()
        vector: Scores = embedder.embed([text])[0]
        if space.model != weights.embedder and space.id not in self.stretches:
            self.stretches[space.id] = (1 - weights.unrelated_cosine) / max(
                1 - unrelated_cosine(embedder), 0.05
            )
        return vector


class Probe:
    """One query's vector, on its way."""

    def __init__(self, nearness: Nearness, run: Run, space: Space, query: Future[Scores]) -> None:
        self._nearness, self._run, self._space, self._query = nearness, run, space, query
        self._searches: dict[int, Future[list[tuple[int, float]]]] = {}
        self._until = 0.0

    def search(self, holdings: Sequence[Holding], view: View | None = None) -> None:
        """Ask Milvus. With `view`, its `eligible` has been narrowed past the holdings' own."""
        run = self._run
        self._until = time.monotonic() + run.patience()
        for place, holding in enumerate(holdings):
            if view is None:
                numbers = holding.table.rows["number"][holding.part.eligible]
            else:
                numbers = view.rows["number"][view.eligible & (view.part == place)]
            if not len(numbers):
                continue
            narrowed = len(numbers) < np.count_nonzero(holding.part.seen) or run.travels
            named = narrowed and len(numbers) <= FEW
            where = VectorFilter(
                audiences=run.audiences,
                statuses=set(holding.stored_statuses),
                kinds=None if run.include_working else [kind for kind in KIND if kind != "working"],
                alive_at=holding.alive_at,
                numbers=set(numbers.tolist()) if named else None,
            )
            if not named and not run.travels:
                where = pushed_down(run.filter, holding.subject, where)
            widening = 1.0 if named else min(len(holding.table.rows) / len(numbers), 16)
            limit = int(max(NEAREST, run.request.top_k) * widening)
            self._searches[place] = self._nearness.searching.submit(self._search, holding, limit, where)

    def collect(self, holdings: Sequence[Holding], draft: Draft) -> Vectors | None:
        """Milvus only proposes: the vectors that are scored are Postgres's, of the current text."""
        run, view, wanted = self._run, draft.view, 2 * self._run.request.top_k
        query = awaited(run, "embedder", self._query, self._until - time.monotonic())
        if query is None:
            return None
        run.step("embed", source="embedder")
        # While Milvus works.
        found = self._fetch(holdings, view, draft.pool(np.zeros(0, np.intp), wanted))
        nearest = np.zeros(len(view.rows), bool)
        for place, search in self._searches.items():
            own = view.eligible & (view.part == place)
            hits = awaited(run, "milvus", search, self._until - time.monotonic())
            if hits is not None:
                nearest |= own & np.isin(view.rows["number"], [number for number, _ in hits])
            elif np.count_nonzero(view.eligible) <= FEW:
                nearest |= own
        run.step("vectors", int(nearest.sum()), "postgres" if "milvus" in run.degraded else "milvus")
        pool = draft.pool(np.flatnonzero(nearest), wanted)
        found |= self._fetch(
            holdings, view, np.array([at for at in pool.tolist() if at not in found], np.intp)
        )
        held = {place: vector for place in pool.tolist() if (vector := found[place]) is not None}
        places, matrix = np.array(list(held), np.intp), np.array(list(held.values()), np.float32)
        return Vectors(query, places, matrix, self._nearness.stretches.get(self._space.id, 1.0))

    def _search(self, holding: Holding, limit: int, where: VectorFilter) -> list[tuple[int, float]]:
        query = self._query.result(max(self._until - time.monotonic(), 0))
        timeout = max(self._until - time.monotonic(), 0.001)
        return self._nearness.vector_index.search(
            self._space.id, holding.subject, query, limit, where, timeout
        )

    def _fetch(self, holdings: Sequence[Holding], view: View, places: Places) -> dict[int, Scores | None]:
        found: dict[int, Scores | None] = {}
        for part, holding in enumerate(holdings):
            own = places[view.part[places] == part]
            numbers, seqs = view.rows["number"][own].tolist(), view.rows["seq"][own].tolist()
            vectors = holding.index.vectors_of(
                self._nearness.database, holding.subject, self._space, numbers, seqs
            )
            found.update(zip(own.tolist(), vectors, strict=True))
        return found
