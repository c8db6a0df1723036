"""Level 2: keywords, vectors, exact keys and cues in one ranking, with the best read through Postgres."""

from collections.abc import Sequence

import numpy as np

from mnemolog.recall.cache.table import Places, Selection
from mnemolog.recall.optional_models import RERANKED, OptionalModels
from mnemolog.recall.query import Progress, Query
from mnemolog.recall.ranking.results import Hit, one_place_each, results_of
from mnemolog.recall.ranking.scores import FirstPass, Ranking, best
from mnemolog.recall.ranking.weights import fitted
from mnemolog.recall.search.candidates import Candidates, read_passing
from mnemolog.recall.search.vector_search import Embedding, VectorSearch

# A filter on sealed fields is tried on ever more memories, until this many have passed.
ENOUGH_PASSED = 400


def search(
    query: Query,
    progress: Progress,
    subjects: Sequence[Candidates],
    embedding: Embedding | None,
    vectors: VectorSearch,
    models: OptionalModels,
) -> list[Hit]:
    if not any(own.eligible.any() for own in subjects):
        return []
    rows = Selection([(own.subject, own.table, own.visible) for own in subjects])
    eligible = rows.gather([own.eligible for own in subjects]).copy()
    first = FirstPass(rows, eligible, query, fitted())
    progress.step("keywords", int(np.count_nonzero(first.lexical.coverage[eligible])))
    if not all(own.filter_is_decided for own in subjects):
        progress.step("filter", _apply_sealed_filter(subjects, first))
    ranking = Ranking(first, embedding and vectors.search(query, progress, embedding, subjects, first))
    progress.step("rank", int(eligible.sum()))

    top_k = query.request.top_k
    hits = _read_best(subjects, ranking, max(top_k, RERANKED) if query.rerank else top_k)
    progress.step("read", len(hits), "process" if all(own.cached.records for own in subjects) else "postgres")
    if query.rerank and hits:
        hits = models.rerank(query, progress, ranking, hits)
    return results_of(hits, ranking, query)


def _read_best(subjects: Sequence[Candidates], ranking: Ranking, count: int) -> list[Hit]:
    """Read down the ranking until `count` places are filled, or it ends."""
    hits: list[Hit] = []
    done, depth = 0, 2 * count
    while True:
        places = best(ranking.total, ranking.eligible, depth)[done:]
        hits += _read(subjects, ranking.rows, places)
        if done + len(places) < depth or len(one_place_each(hits, count)) == count:
            return hits
        done, depth = depth, 4 * depth


def _read(subjects: Sequence[Candidates], rows: Selection, places: Places) -> list[Hit]:
    """In the order of `places`, less what Postgres withholds or the filter refuses."""
    found: dict[int, Hit] = {}
    for at, own in enumerate(subjects):
        wanted = places[rows.source[places] == at]
        records = read_passing(own, subjects, rows.table_row[wanted])
        for place, record in zip(wanted.tolist(), records, strict=True):
            if record:
                found[place] = Hit(own.subject, record, place)
    return [found[place] for place in places.tolist() if place in found]


def _apply_sealed_filter(subjects: Sequence[Candidates], first: FirstPass) -> int:
    """Unseal the likeliest memories first, and strike out those that the filter refuses. Counts the rest."""
    eligible = first.eligible
    order = best(first.total, eligible, len(eligible))
    passed, done, size = 0, 0, 2 * ENOUGH_PASSED
    while done < len(order) and passed < ENOUGH_PASSED:
        places = order[done : done + size]
        kept = [hit.place for hit in _read(subjects, first.rows, places)]
        eligible[places] = False
        eligible[kept] = True
        passed, done, size = passed + len(kept), done + size, min(2 * size, 8_000)
    return passed
