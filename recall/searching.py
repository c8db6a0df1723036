"""Level 2: keywords, vectors, exact keys and cues, fused, and read through Postgres."""

from collections.abc import Sequence

import numpy as np

from mnemolog.recall.cues import Cues
from mnemolog.recall.holdings import Holding
from mnemolog.recall.optional_models import RERANKED, Assistance
from mnemolog.recall.ordering import Hit, one_place_each, settled
from mnemolog.recall.probe import Probe
from mnemolog.recall.ranking import Draft, Ranking, best
from mnemolog.recall.run import Run
from mnemolog.recall.table import Places
from mnemolog.recall.view import View, view_of
from mnemolog.recall.weights import fitted
from mnemolog.schemas.record import Record

# A filter on sealed fields is tried on ever more memories, until this many have passed.
ENOUGH_PASSED = 400


def search(
    run: Run, holdings: Sequence[Holding], cues: Cues, probe: Probe | None, assistance: Assistance
) -> list[Hit]:
    if not any(holding.part.eligible.any() for holding in holdings):
        return []
    decided = all(holding.decided for holding in holdings)
    if probe and decided:
        probe.search(holdings)
    view = view_of([holding.part for holding in holdings], cues)
    draft = Draft(view, cues, run.request.as_of or run.asked_at, fitted())
    run.step("keywords", int(np.count_nonzero(draft.lexical.coverage[view.eligible])))
    if not decided:
        _sift(run, holdings, draft)
        if probe:
            probe.search(holdings, view)
    ranking = Ranking(draft, probe.collect(holdings, draft) if probe else None)
    run.step("rank", int(view.eligible.sum()))

    top_k = run.request.top_k
    hits = _read_best(run, holdings, ranking, max(top_k, RERANKED) if run.rerank else top_k)
    run.step("read", len(hits), "process" if all(one.index.records for one in holdings) else "postgres")
    if run.rerank and hits:
        hits = assistance.rerank(run, ranking, hits)
    return settled(hits, ranking, top_k, run.threshold, explain=run.request.explain)


def overridden(record: Record, holder: Holding, holdings: Sequence[Holding]) -> bool:
    """A tenant's default gives way where every user asked about has a value under its key."""
    if holder.subject.user_id is not None or record.key is None:
        return False
    users = [holding for holding in holdings if holding is not holder]
    return bool(users) and all(holding.under(record.key).any() for holding in users)


def _read_best(run: Run, holdings: Sequence[Holding], ranking: Ranking, count: int) -> list[Hit]:
    """Read down the ranking until `count` places are filled, or it ends."""
    hits: list[Hit] = []
    done, depth = 0, 2 * count
    while True:
        places = best(ranking.total, ranking.view.eligible, depth)[done:]
        hits += _read(run, holdings, ranking.view, places)
        if done + len(places) < depth or len(one_place_each(hits, count)) == count:
            return hits
        done, depth = depth, 4 * depth


def _read(run: Run, holdings: Sequence[Holding], view: View, places: Places) -> list[Hit]:
    """In the order of `places`, less what Postgres withholds or the filter refuses."""
    found: dict[int, Hit] = {}
    for part, holding in enumerate(holdings):
        own = places[view.part[places] == part]
        for place, record in zip(own.tolist(), holding.read(view.rows.at(own)), strict=True):
            if (
                record
                and run.filter.matches(record, run.moment)
                and not overridden(record, holding, holdings)
            ):
                found[place] = Hit(holding.subject, record, place)
    return [found[place] for place in places.tolist() if place in found]


def _sift(run: Run, holdings: Sequence[Holding], draft: Draft) -> None:
    """Unseal the likeliest memories first, and strike out those that the filter refuses."""
    view = draft.view
    order = best(draft.total, view.eligible, len(view.rows))
    passed, done, size = 0, 0, 2 * ENOUGH_PASSED
    while done < len(order) and passed < ENOUGH_PASSED:
        places = order[done : done + size]
        kept = [hit.place for hit in _read(run, holdings, view, places)]
        view.eligible[places] = False
        view.eligible[kept] = True
        passed, done, size = passed + len(kept), done + size, min(2 * size, 8_000)
    run.step("filter", passed)
