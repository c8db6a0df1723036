"""Level 2: keywords, vectors, exact keys and cues in one ranking, with the best read through Postgres."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from dateutil.relativedelta import relativedelta

from mnemolog.recall.cache.columns import event_number
from mnemolog.recall.cache.table import Places, Selection
from mnemolog.recall.optional_models import RERANKED, OptionalModels
from mnemolog.recall.query import Progress, Query
from mnemolog.recall.ranking.results import Hit, evidence_among, one_place_each, results_of
from mnemolog.recall.ranking.scores import FirstPass, Ranking, best
from mnemolog.recall.ranking.weights import FEATURES, Weights
from mnemolog.recall.search.candidates import Candidates, read_passing
from mnemolog.recall.search.vector_search import Embedding, VectorSearch
from mnemolog.schemas.record import Period

YEARS_BACK = 10
# A filter on sealed fields is tried on ever more memories, until this many have passed.
ENOUGH_PASSED = 400
# Of a long turn, the best few results and any short part come with the ends of the parts beside them.
SURROUNDED_RESULTS, SHORT_PART_CHARS = 3, 200


class Found(NamedTuple):
    results: list[Hit]
    evidence: list[Hit]  # those of them that belong in a prompt
    absence: str | None = None  # what the prompt says if what was asked for is not stored


def search(
    query: Query,
    progress: Progress,
    subjects: Sequence[Candidates],
    embedding: Embedding | None,
    vectors: VectorSearch,
    models: OptionalModels,
    meanwhile: Callable[[], object] = lambda: None,
) -> Found:
    """`meanwhile` is other work of this recall, which may be called while Milvus and the embedder work."""
    if not any(own.eligible.any() for own in subjects):
        return Found([], [])
    first = first_pass(query, subjects)
    progress.step("keywords", int(np.count_nonzero(first.lexical.coverage[first.eligible])))
    if not all(own.filter_is_decided for own in subjects):
        progress.step("filter", _apply_sealed_filter(subjects, first))
        if not first.eligible.any():
            return Found([], [])
    ranking = Ranking(
        first, embedding and vectors.search(query, progress, embedding, subjects, first, meanwhile)
    )
    progress.step("rank", int(first.eligible.sum()))

    top_k = query.request.top_k
    hits = read_best(subjects, ranking, max(top_k, RERANKED) if query.rerank else top_k)
    progress.step("read", len(hits), "process" if all(own.cached.records for own in subjects) else "postgres")
    if query.rerank and hits:
        hits = models.rerank(query, progress, ranking, hits)
    results = results_of(hits, ranking)

    unembedded = first.shortlist & first.eligible & first.rows["embedded"] & np.isnan(ranking.cosine)
    expects_vectors = (
        query.policy.recall.use_vectors and not query.looks_back and "embedder" not in progress.degraded
    )
    # A memory that is among the results was not missed for want of its vector.
    missed = set(first.rows["event"][unembedded].tolist())
    if expects_vectors and missed and missed - {event_number(hit.record.event_id) for hit in results}:
        progress.degrade("vectors")
    searched_all = not unembedded.any() and not np.isnan(ranking.signs_of_an_answer[0])
    evidence, absence = evidence_among(results, ranking, searched_all=searched_all)
    if query.max_tokens:
        _surround(subjects, ranking, evidence)
    return Found(results, evidence, absence)


def with_year(query: Query, subjects: Sequence[Candidates]) -> Query:
    """A date that has passed, and has no year, is taken in the latest year that has a memory of it."""
    period = query.cues.period
    if period is None or not query.cues.year_is_open or period.start > query.asked_at:
        return query
    for years in range(YEARS_BACK):
        meant = Period(*(edge - relativedelta(years=years) for edge in (period.start, period.end)))
        start, end = meant.start.timestamp(), meant.end.timestamp()
        for own in subjects:
            rows = own.table
            said, spoken_of = (
                (start <= rows["time"]) & (rows["time"] < end),
                (start <= rows["anchor_start"]) & (rows["anchor_start"] < end),
            )
            if (own.eligible & (said | spoken_of)).any():
                return replace(query, cues=replace(query.cues, period=meant))
    return query


def first_pass(query: Query, subjects: Sequence[Candidates], fitted: Weights = FEATURES) -> FirstPass:
    rows = Selection([(own.subject, own.table, own.visible) for own in subjects], subjects[0].cached.selected)
    subjects[0].cached.selected = rows.selected
    return FirstPass(rows, rows.gather([own.eligible for own in subjects]).copy(), query, fitted)


def read_best(subjects: Sequence[Candidates], ranking: Ranking, count: int) -> list[Hit]:
    """Read down the ranking until `count` places are filled, or it ends."""
    hits: list[Hit] = []
    done, depth = 0, 2 * count
    while True:
        places = ranking.order(depth)[done:]
        hits += _read(subjects, ranking.rows, places)
        if done + len(places) < depth or len(one_place_each(hits, count)) == count:
            return hits
        done, depth = depth, 4 * depth


def _surround(subjects: Sequence[Candidates], ranking: Ranking, hits: Sequence[Hit]) -> None:
    turn, sides = ranking.lexical.threads.turn, []
    for rank, hit in enumerate(hits):
        if not hit.record.origins and (rank < SURROUNDED_RESULTS or len(hit.record.text) < SHORT_PART_CHARS):
            near = (place for place in (hit.place - 1, hit.place + 1) if 0 <= place < len(turn))
            sides += [
                (hit, place) for place in near if turn[place] == turn[hit.place] and ranking.eligible[place]
            ]
    if sides:
        parts = {
            one.place: one.record for one in _read(subjects, ranking.rows, np.array([at for _, at in sides]))
        }
        for hit, place in sides:
            if place < hit.place:
                hit.before = parts.get(place)
            else:
                hit.after = parts.get(place)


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
