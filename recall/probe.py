"""One query's vector, and the nearest memories to it: from Milvus, or compared in this process."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemolog.recall.columns import KIND
from mnemolog.recall.filters import pushed_down
from mnemolog.recall.held import Held
from mnemolog.recall.holdings import Holding
from mnemolog.recall.indexes import MAX_VECTORS
from mnemolog.recall.nearness import Nearness, Query, awaited
from mnemolog.recall.ranking import NEAREST, Draft, Vectors, best
from mnemolog.recall.run import Run
from mnemolog.recall.table import Mask, Places, Scores
from mnemolog.recall.view import View
from mnemolog.sinks import metrics
from mnemolog.sinks.milvus import VectorFilter

# Up to this many memories are named to Milvus one by one, or have their vectors read while a recall waits.
FEW = 2_000

Search = Future[list[tuple[int, float]]]  # the numbers and cosines that Milvus finds


class Probe:
    """One query's vector, on its way.

    A subject's first recall asks Milvus. Its second loads its vectors, unless it is too large, and once
    they are here they are compared in this process, which finds the same.
    """

    def __init__(self, nearness: Nearness, run: Run, query: Query) -> None:
        self._nearness, self._run, self._space, self._query = nearness, run, query.space, query.vector
        self._searches: dict[int, Search | None] = {}  # None: in this process
        self._check: Future[None] | None = None
        self._until = 0.0

    def search(self, holdings: Sequence[Holding], view: View | None = None) -> None:
        """With `view`, its `eligible` has been narrowed past the holdings' own."""
        self._until = time.monotonic() + self._run.patience()
        for place, holding in enumerate(holdings):
            if view is None:
                numbers = holding.table.rows["number"][holding.part.eligible]
            else:
                numbers = view.rows["number"][view.eligible & (view.part == place)]
            if not len(numbers):
                continue
            lacking = holding.index.lacking(self._space) if len(holding.table.rows) <= MAX_VECTORS else None
            if lacking is not None and lacking <= FEW:
                self._searches[place] = None
                continue
            self._searches[place] = self._ask_milvus(holding, numbers)
            if lacking is not None:
                self._nearness.load(holding, self._space)
        if not any(self._searches.values()):
            self._check = self._nearness.check_milvus(self._run.patience())

    def collect(self, holdings: Sequence[Holding], draft: Draft) -> Vectors | None:
        """Milvus only proposes: the vectors that are scored are Postgres's, of the current text."""
        run, view = self._run, draft.view
        # All that needs no query vector is done first, while the embedder and Milvus work.
        candidates, local = draft.candidates(2 * run.request.top_k), {}
        for place, search in self._searches.items():
            if search is None:
                local[place] = self._at_hand(holdings, view, place, view.eligible | candidates)
            else:
                self._at_hand(holdings, view, place, candidates)
        query = awaited(run, "embedder", self._query, self._until - time.monotonic())
        if query is None:
            return None
        run.step("embed", source="embedder")
        nearest, source = np.zeros(len(view.rows), bool), "process"
        for place, search in self._searches.items():
            own = view.eligible & (view.part == place)
            hits = awaited(run, "milvus", search, self._until - time.monotonic()) if search else None
            if hits is not None:
                current = own & np.isin(view.rows["number"], [number for number, _ in hits])
                nearest |= current
                if run.request.filters is None and not run.travels:  # else a hit may fail for other causes
                    metrics.candidates.labels("current").inc(kept := int(current.sum()))
                    metrics.candidates.labels("stale").inc(max(0, len(hits) - kept))
                source = "milvus"
            elif search is None or np.count_nonzero(view.eligible) <= FEW:
                found = local.get(place) or self._at_hand(holdings, view, place, own)
                nearest[_nearest(found, own, query, max(NEAREST, run.request.top_k))] = True
        if self._check is not None:
            awaited(run, "milvus", self._check, self._until - time.monotonic())
        elif "milvus" in run.degraded:
            source = "postgres"
        run.step("vectors", int(nearest.sum()), source)
        pooled = np.zeros(len(view.rows), bool)
        pooled[draft.pool(np.flatnonzero(nearest), candidates)] = True
        parts = [self._at_hand(holdings, view, place, pooled) for place in range(len(holdings))]
        places = np.concatenate([part.places for part in parts])
        matrices = [part.held.matrix.take(part.slots, axis=0) for part in parts]
        matrix = matrices[0] if len(matrices) == 1 else np.concatenate(matrices)
        return Vectors(query, places, matrix, self._nearness.stretches.get(self._space.id, 1.0))

    def _ask_milvus(self, holding: Holding, numbers: NDArray[np.int32]) -> Search:
        run = self._run
        narrowed = len(numbers) < np.count_nonzero(holding.part.seen) or run.travels
        where = VectorFilter(
            audiences=run.audiences,
            statuses=set(holding.stored_statuses),
            kinds=None if run.include_working else [kind for kind in KIND if kind != "working"],
            alive_at=holding.alive_at,
        )
        widening = 1.0
        if narrowed and len(numbers) <= FEW:
            where = replace(where, numbers=set(numbers.tolist()))
        elif narrowed:
            widening = min(len(holding.table.rows) / len(numbers), 16)
        if where.numbers is None and not run.travels:
            where = pushed_down(run.filter, holding.subject, where)
        limit = int(max(NEAREST, run.request.top_k) * widening)

        def ask() -> list[tuple[int, float]]:
            query = self._query.result(max(self._until - time.monotonic(), 0))
            timeout = max(self._until - time.monotonic(), 0.001)
            index = self._nearness.vector_index
            with metrics.vector_searches.time():
                return index.search(self._space.id, holding.subject, query, limit, where, timeout)

        return self._nearness.searching.submit(ask)

    def _at_hand(self, holdings: Sequence[Holding], view: View, part: int, wanted: Mask) -> "_AtHand":
        """Fetches those vectors of one subject's `wanted` rows that this process lacks."""
        holding, rows = holdings[part], view.rows
        places = np.flatnonzero(wanted & (view.part == part) & rows["embedded"])
        held, slots = holding.index.vectors_of(
            self._nearness.database, holding.subject, self._space, rows["number"][places], rows["seq"][places]
        )
        return _AtHand(held, places[slots >= 0], slots[slots >= 0])


class _AtHand(NamedTuple):
    held: Held
    places: Places
    slots: Places  # where `held` has the vector of each place


def _nearest(found: _AtHand, allowed: Mask, query: Scores, count: int) -> Places:
    """What Milvus would propose. A memory's versions share one vector, and count once."""
    chosen = np.zeros(len(found.held.matrix), bool)
    chosen[found.slots[allowed[found.places]]] = True
    slots = best(found.held.matrix @ query, chosen, count)
    chosen[:] = False
    chosen[slots] = True
    nearest: Places = found.places[chosen[found.slots] & allowed[found.places]]
    return nearest
