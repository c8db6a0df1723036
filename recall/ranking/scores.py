"""Scores the selected rows: first by all that needs no vectors, then with the vectors of the best."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnemolog.recall.cache.columns import STATUS
from mnemolog.recall.cache.table import Mask, Places, Scores, Selection
from mnemolog.recall.query import Query
from mnemolog.recall.ranking import features, weights
from mnemolog.recall.ranking.calibration import Scale
from mnemolog.recall.ranking.features import Features

LEADERS = 3
MOST_ROWS_FITTED = 10_000
# Likeness to the best results counts up to this, so that a copy of one gains no more than a relative.
MOST_ALIKE = 0.5
VARIED_TURNS, VARIED_STEPS = 200, 5
# With few memories their spread of similarities says little, so it is pulled towards a usual one.
USUAL_SPREAD, USUAL_SPREAD_ROWS = 0.05, 10
# A score falls to 1/e of the best at this distance behind it.
SCORE_SCALE = 6.0


def best(values: Scores, allowed: Mask, count: int) -> Places:
    """The places of the highest allowed values, best first. Ties go to the later row."""
    places = allowed.nonzero()[0][::-1]
    if len(places) > 4 * count:
        own = values[places]
        places = places[own >= np.partition(own, -count)[-count]]
    return places[(-values[places]).argsort(kind="stable")[:count]]


@dataclass(frozen=True, slots=True)
class Vectors:
    query: Scores
    places: Places  # ascending
    matrix: Scores  # a unit row for each of `places`
    scale: Scale


def _standing(rows: Selection) -> Features:
    return {
        "importance": weights.IMPORTANCE * (rows["importance"] - 0.5),
        "use": weights.USE * (1 - 1 / (1 + rows["reinforcements"] / 2)),
        "confidence": weights.CONFIDENCE * (rows["confidence"] - 1),
    }


@dataclass(frozen=True, slots=True)
class _Sample:
    """Picks this many of the rows that have a vector, evenly spread."""

    size: int

    def __call__(self, rows: Selection) -> Mask:
        embedded, sample = np.flatnonzero(rows["embedded"]), np.zeros(len(rows), bool)
        sample[embedded[np.linspace(0, len(embedded) - 1, min(self.size, len(embedded))).astype(np.intp)]] = (
            True
        )
        return sample


class FirstPass:
    """The part of a ranking that needs no vectors. A filter may still strike rows from `eligible`."""

    def __init__(
        self, rows: Selection, eligible: Mask, query: Query, fitted: weights.Weights = weights.FEATURES
    ) -> None:
        self.rows, self.eligible, self.query, self._fitted = rows, eligible, query, fitted
        self.lexical = features.lexical(rows, query.cues)
        now = query.request.as_of or query.asked_at
        age = np.maximum(now.timestamp() - rows["said"], 0) / weights.FRESHNESS_HALF_LIFE
        superseded = np.float32(weights.SUPERSEDED if query.cues.past else -weights.SUPERSEDED)
        unfitted = {
            "exact": weights.EXACT * self.lexical.exact,
            **rows.derived(_standing),
            "freshness": weights.FRESHNESS * np.exp2(-np.minimum(age, 60), dtype=np.float32),
            "superseded": superseded * (rows["status"] == STATUS["superseded"]),
        }
        self.parts: Features = self.weighted(self.lexical.features) | {
            name: np.asarray(values, np.float32) for name, values in unfitted.items()
        }
        self.total: Scores = sum(self.parts.values(), np.zeros(len(rows), np.float32))
        self.sample = rows.derived(_Sample(query.sizes.sample))

    def weighted(self, found: Features) -> Features:
        return {name: values * self._fitted[name] for name, values in found.items()}

    @cached_property
    def shortlist(self) -> Mask:
        """The best rows so far, the sample, and the last written, which are the last to get a vector."""
        chosen, query = self.sample.copy(), self.query
        chosen[best(self.total, self.eligible, max(query.sizes.by_keywords, 2 * query.request.top_k))] = True
        chosen[best(self.rows["seq"], self.eligible & self.rows["embedded"], query.request.top_k + 1)] = True
        return chosen

    def pool(self, nearest: Mask) -> Mask:
        """The rows whose vectors the ranking needs: the nearest, the turns after them, and the shortlist."""
        threads = self.lexical.threads
        pooled: Mask = nearest | threads.before(threads.by_turn(nearest))[threads.turn] | self.shortlist
        return pooled & self.rows["embedded"]


class Ranking:
    def __init__(self, first: FirstPass, vectors: Vectors | None) -> None:
        self.rows, self.eligible, self.query, self.lexical = (
            first.rows,
            first.eligible,
            first.query,
            first.lexical,
        )
        self._sample = first.sample
        self._vectors = vectors if vectors is not None and len(vectors.places) else None
        self.slope = vectors.scale.slope if vectors else 1.0
        # NaN where a row's vector is not at hand.
        self.cosine: Scores = np.full(len(first.total), np.nan, np.float32)
        self.features = features.dense(self.rows, self.query.cues, self.lexical, self._closeness())
        weighted = first.weighted(self.features)
        self.parts = first.parts | weighted
        self.total: Scores = sum(weighted.values(), first.total)

        feedback = {"vector.feedback": self._likeness_to_leaders() * np.float32(self.lexical.history)}
        self.features |= first.lexical.features | feedback
        for name, values in first.weighted(feedback).items():
            self._add(name, values)
        if self.query.cues.lists:
            self._add("variety", -weights.VARIETY * self._better_turns_in_conversation())
        self._lift_corrections()

    def order(self, count: int) -> Places:
        """The best turns and other memories. A long turn competes once, by its best part."""
        depth, turn = count, self.lexical.threads.turn
        if self.lexical.threads.turns == len(turn):
            return best(self.total, self.eligible, count)
        while True:
            places = best(self.total, self.eligible, depth := 4 * depth)
            firsts = np.sort(np.unique(turn[places], return_index=True)[1])
            if len(firsts) >= count or len(places) < depth:
                return places[firsts[:count]]

    def alike(self, places: Places) -> Scores:
        """Pairwise cosines, less what all the memories share. NaN where a vector is not at hand."""
        alike = np.full((len(places), len(places)), np.nan, np.float32)
        known = ~np.isnan(self.cosine[places])
        if self._vectors is not None:
            units = self._centred_units(self._vectors, places[known])
            alike[np.ix_(known, known)] = units @ units.T
        return alike

    def rerank(self, places: Places, logits: Scores) -> None:
        """Weigh in a cross-encoder's order of `places`. Its logits themselves differ from model to model."""
        change = np.zeros_like(self.total)
        ranks = np.argsort(np.argsort(-logits, kind="stable"))
        change[places] = weights.RERANKER * np.log(len(places) / (1 + ranks))
        self._add("reranker", change)
        self._lift_corrections()

    @cached_property
    def signs_of_an_answer(self) -> tuple[float, float, float]:
        """Among the best few, the highest cosine's lead over chance (NaN without vectors) and the highest
        keyword coverage. Then the logarithm of the number of memories, since among many one is always close.
        """
        leaders = self._leaders
        cosine = float(np.fmax.reduce(self.cosine[leaders]))
        lead = self._vectors.scale.lead(cosine, self._usual) if self._vectors else cosine
        size = float(np.log(min(len(self.rows), MOST_ROWS_FITTED)))
        return lead, float(self.lexical.coverage[leaders].max()), size

    @cached_property
    def answerability(self) -> float:
        """The chance that the query has an answer here, by measures that do not depend on the competition."""
        (lead, coverage, size), first = self.signs_of_an_answer, self._leaders[0]
        chances = [float(self.lexical.exact[first]), 0.95 * coverage**2]
        if not np.isnan(lead):
            chances.append(_logistic(np.dot(weights.ANSWERABLE, (1, lead, coverage, size))))
        if np.isnan(self.cosine[first]):
            chances.append(_logistic(np.dot(weights.ANSWERABLE_BY_KEYWORDS, (1, np.sqrt(coverage)))))
        return max(chances)

    def scores(self, places: Places) -> Scores:
        """The best of `places` gets the answerability, and the others fall off from it."""
        totals = self.total[places]
        scores: Scores = np.exp((totals - totals.max()) / SCORE_SCALE) * self.answerability
        return scores

    def explain(self, place: int) -> dict[str, float]:
        """The parts add up to `total`. `cosine` and `coverage` are the raw measures behind them."""
        groups: defaultdict[str, float] = defaultdict(float)
        for name, values in self.parts.items():
            groups[name.partition(".")[0]] += float(values[place])
        groups["total"] = float(self.total[place])
        groups["coverage"] = float(self.lexical.coverage[place])
        if not np.isnan(self.cosine[place]):
            groups["cosine"] = float(self.cosine[place])
        return {name: round(value, 4) for name, value in groups.items()}

    @cached_property
    def _leaders(self) -> Places:
        return self.order(LEADERS)

    def _add(self, name: str, values: Scores) -> None:
        self.parts[name] = self.parts.get(name, 0) + values
        self.total = self.total + values

    def _closeness(self) -> Scores:
        """Each row's similarity to the query, with the mean of the sample taken from both. Sets `cosine`."""
        if (vectors := self._vectors) is None:
            return self.cosine
        sampled = self._sample[vectors.places]
        usual = vectors.matrix[sampled] if sampled.any() else vectors.matrix
        # The mean of a few memories is mostly those memories, so it counts for less.
        self._centre = centre = usual.sum(axis=0) / np.float32(len(usual) + 4)
        self._lengths = np.sqrt(1 - 2 * (vectors.matrix @ centre) + centre @ centre)
        self.cosine[vectors.places] = vectors.matrix @ vectors.query
        self._usual = usual
        spread = USUAL_SPREAD / np.sqrt(vectors.scale.slope)
        return self._standard(vectors, self._along(vectors, (vectors.query - centre)[None])[0], spread)

    def _likeness_to_leaders(self) -> Scores:
        """The best results say what the query is about in more words than the query does."""
        leaders = self.order(LEADERS)
        leaders = leaders[~np.isnan(self.cosine[leaders])]
        if (vectors := self._vectors) is None or not len(leaders):
            return np.zeros_like(self.total)
        shares = np.exp((self.total[leaders] - self.total[leaders[0]]) / LEADERS)
        likeness = np.minimum(self._along(vectors, self._centred_units(vectors, leaders)), MOST_ALIKE)
        scores = self._standard(vectors, shares / shares.sum() @ likeness, USUAL_SPREAD)
        scores[np.isnan(scores)] = 0
        return scores

    def _along(self, vectors: Vectors, directions: Scores) -> Scores:
        """The product of each direction with each centred unit vector, with no copy of the matrix."""
        products: Scores = (
            directions @ vectors.matrix.T - (directions @ self._centre)[:, None]
        ) / self._lengths
        return products

    def _centred_units(self, vectors: Vectors, places: Places) -> Scores:
        slots = np.searchsorted(vectors.places, places)
        units: Scores = (vectors.matrix[slots] - self._centre) / self._lengths[slots, None]
        return units

    def _standard(self, vectors: Vectors, values: Scores, usual_spread: float) -> Scores:
        """Standard scores against the sample, for every row. `values` are for the rows that have a vector."""
        sampled = self._sample[vectors.places]
        usual = values[sampled] if sampled.any() else values
        mean = usual.sum() / len(usual)
        squares = (usual - mean) @ (usual - mean) + usual_spread**2 * USUAL_SPREAD_ROWS
        scores = np.full(len(self.cosine), np.nan, np.float32)
        scores[vectors.places] = (values - mean) / np.sqrt(squares / (len(usual) + USUAL_SPREAD_ROWS))
        return scores

    def _better_turns_in_conversation(self) -> Scores:
        threads, leaders = self.lexical.threads, self.order(VARIED_TURNS)
        sessions = threads.session[leaders]
        better = np.minimum(np.bincount(sessions, minlength=threads.sessions), VARIED_STEPS)[threads.session]
        of_turns = threads.by_turn(better)
        of_turns[threads.turn[leaders]] = np.tril(sessions == sessions[:, None], -1).sum(axis=1)
        counts: Scores = np.minimum(of_turns[threads.turn], VARIED_STEPS) * self.rows["in_conversation"]
        return counts.astype(np.float32)

    def _lift_corrections(self) -> None:
        """What surely corrects one of the best memories is as relevant as that, and goes just above it."""
        rows, cues = self.rows, self.query.cues
        places = np.flatnonzero(self.eligible & rows["is_correction"])
        if not len(places) or cues.past or cues.earliest:
            return
        leaders = self.order(2 * self.query.request.top_k)
        totals = dict(zip(rows["id"][leaders].tolist(), self.total[leaders].tolist(), strict=True))
        lifts = np.zeros_like(self.total)
        # The earliest first, since a correction may be corrected in turn.
        for place in places[np.argsort(rows["said"][places], kind="stable")].tolist():
            if corrected := [totals[id] for id in rows["corrects"][place] if id in totals]:
                totals[rows["id"][place]] = total = max(max(corrected) + 0.01, self.total[place])
                lifts[place] = total - self.total[place]
        self._add("corrects", lifts)


def _logistic(value: float) -> float:
    return float(1 / (1 + np.exp(-value)))
