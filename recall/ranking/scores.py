"""Scores the selected rows. The caller fetches the vectors that `FirstPass.pool` names."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mnemolog.recall.cache.columns import STATUS
from mnemolog.recall.cache.table import Mask, Places, Scores, Selection
from mnemolog.recall.query import Query
from mnemolog.recall.ranking import features, weights
from mnemolog.recall.ranking.features import Features
from mnemolog.recall.ranking.weights import Weights

LEADERS = 3
# A score falls to 1/e of the best at this distance behind it.
SCORE_SCALE = 6.0


def best(values: Scores, allowed: Mask, count: int) -> Places:
    """The places of the highest allowed values, best first. Ties go to the later row."""
    places = np.flatnonzero(allowed)[::-1]
    if len(places) > 4 * count:
        places = places[values[places] >= np.partition(values[places], -count)[-count]]
    return places[np.argsort(-values[places], kind="stable")[:count]]


@dataclass(frozen=True, slots=True)
class Vectors:
    query: Scores
    places: Places  # ascending
    matrix: Scores  # a unit row for each of `places`
    stretch: float = 1.0  # turns this model's distances into those of the model that the weights are for


class FirstPass:
    """The part of a ranking that needs no vectors."""

    def __init__(self, rows: Selection, eligible: Mask, query: Query, fitted: Weights) -> None:
        cues, now = query.cues, query.request.as_of or query.asked_at
        self.rows, self.eligible, self.cues, self.weights = rows, eligible, cues, fitted
        self._sizes = query.sizes
        self.lexical = features.lexical(rows, cues)
        age = np.maximum(now.timestamp() - rows["said"], 0) / weights.FRESHNESS_HALF_LIFE
        superseded = np.float32(weights.SUPERSEDED if cues.past else -weights.SUPERSEDED)
        unfitted = {
            "exact": weights.EXACT * self.lexical.exact,
            "importance": weights.IMPORTANCE * (rows["importance"] - 0.5),
            "use": weights.USE * (1 - 1 / (1 + rows["reinforcements"] / 2)),
            "confidence": weights.CONFIDENCE * (rows["confidence"] - 1),
            "freshness": weights.FRESHNESS * np.exp2(-np.minimum(age, 60), dtype=np.float32),
            "superseded": superseded * (rows["status"] == STATUS["superseded"]),
        }
        self.parts: Features = self.weighted(self.lexical.features) | {
            name: np.asarray(values, np.float32) for name, values in unfitted.items()
        }
        self.total: Scores = sum(self.parts.values(), np.zeros(len(rows), np.float32))
        embedded = np.flatnonzero(rows["embedded"])
        self.sample = embedded[
            np.linspace(0, len(embedded) - 1, min(query.sizes.sample, len(embedded))).astype(np.intp)
        ]
        self.sampled = np.zeros(len(rows), bool)
        self.sampled[self.sample] = True

    def weighted(self, found: Features) -> Features:
        return {name: values * self.weights.features.get(name, 0.0) for name, values in found.items()}

    def shortlist(self, wanted: int) -> Mask:
        """The best rows without vectors, and the sample."""
        chosen = self.sampled.copy()
        chosen[best(self.total, self.eligible, max(self._sizes.by_keywords, wanted))] = True
        return chosen

    def pool(self, nearest: Mask, shortlist: Mask) -> Mask:
        """The rows whose vectors the ranking needs: the nearest with their neighbours, and the shortlist."""
        threads = self.lexical.threads
        return nearest | threads.before(nearest) | threads.after(nearest) | shortlist


class Ranking:
    def __init__(self, first: FirstPass, vectors: Vectors | None) -> None:
        self.first, self.rows, self.eligible, self.vectors = first, first.rows, first.eligible, vectors
        self.similarity: Scores = np.full(len(first.total), np.nan, np.float32)
        centred = self.similarity.copy()
        self.stretch = vectors.stretch if vectors else 1.0
        self.centre: Scores | None = None
        if vectors is not None and len(vectors.places):
            sampled = first.sampled[vectors.places]
            centre = (vectors.matrix[sampled] if sampled.any() else vectors.matrix).mean(axis=0)
            self.similarity[vectors.places] = vectors.matrix @ vectors.query
            # The mean of a few memories is mostly those memories, so it counts for less.
            self.centre = centre = centre * np.float32(len(first.sample) / (len(first.sample) + 4))
            # (row - centre) . (query - centre) / |row - centre|, with no copy of the matrix.
            typical, square = vectors.matrix @ centre, centre @ centre
            product = self.similarity[vectors.places] - typical - centre @ vectors.query + square
            centred[vectors.places] = product / np.sqrt(1 - 2 * typical + square)
        self.dense = features.dense(first.lexical, self.similarity, centred, first.sample)
        weighted = first.weighted(self.dense)
        self.parts = first.parts | weighted
        self.total: Scores = sum(weighted.values(), first.total)
        if first.cues.wants_latest:
            self._lift_overtakers()

    def _lift_overtakers(self) -> None:
        """A turn that corrects or outdates one of the best memories goes just above it."""
        rows, eligible = self.rows, self.eligible
        places = np.flatnonzero(eligible & (rows["overtakes"][:, 0] != 0))
        if not len(places):
            return
        leaders = best(self.total, eligible, LEADERS)
        overtakes = (rows["overtakes"][places][:, :, None] == rows["short_id"][leaders]).any(axis=1)
        overtakes &= self.first.lexical.exact[places][:, None] >= self.first.lexical.exact[leaders]
        reached = np.where(overtakes, self.total[leaders] + 0.01, -np.inf).max(axis=1)
        self.add("overtakes", places, np.maximum(reached - self.total[places], 0))

    def add(self, name: str, places: Places, values: Scores) -> None:
        self.parts[name] = np.zeros_like(self.total)
        self.parts[name][places] = values
        self.total = self.total + self.parts[name]

    def with_logits(self, places: Places, logits: Scores) -> Features:
        """The signals of a reranking, for `places`: the cross-encoder's, and the first stage's again."""
        lexical = self.first.lexical
        lead = np.zeros_like(self.total)
        lead[places] = np.maximum(logits - np.median(logits), 0)
        signals = lexical.features | self.dense
        signals |= {"logit.before": lexical.threads.before(lead), "logit.session": lexical.threads.best(lead)}
        signals["logit.after"] = lexical.threads.after(lead)
        rank = np.log1p(np.argsort(np.argsort(-logits, kind="stable"))).astype(np.float32)
        return {name: values[places] for name, values in signals.items()} | {
            "logit": logits,
            "logit.rank": rank,
        }

    def signs_of_an_answer(self, places: Places) -> tuple[float, float]:
        """The highest cosine (NaN without vectors) and keyword coverage among the first few of `places`."""
        leading = places[:3]
        cosine = 1 - (1 - float(np.fmax.reduce(self.similarity[leading]))) * self.stretch
        return cosine, float(self.first.lexical.coverage[leading].max())

    def answerability(self, places: Places) -> float:
        """From 0 to 1, by measures that do not depend on how the other memories score."""
        cosine, coverage = self.signs_of_an_answer(places)
        fitted = self.first.weights
        chances = [float(self.first.lexical.exact[places[0]]), 0.95 * coverage**2]
        if not np.isnan(cosine):
            chances.append(_logistic(np.dot(fitted.answerable, (1, cosine, coverage))))
        if np.isnan(self.similarity[places[0]]):
            chances.append(_logistic(np.dot(fitted.answerable_by_keywords, (1, np.sqrt(coverage)))))
        return max(chances)

    def scores(self, places: Places) -> Scores:
        """For `places` in order of rank. The first gets the chance that the query has an answer here."""
        behind = self.total[places] - self.total[places[0]]
        scores: Scores = np.exp(behind / SCORE_SCALE) * self.answerability(places)
        return scores

    def explain(self, place: int) -> dict[str, float]:
        """The parts add up to `total`. `cosine` and `coverage` are the raw measures behind them."""
        groups: defaultdict[str, float] = defaultdict(float)
        for name, values in self.parts.items():
            groups[name.partition(".")[0]] += float(values[place])
        groups["total"] = float(self.total[place])
        groups["coverage"] = float(self.first.lexical.coverage[place])
        if not np.isnan(self.similarity[place]):
            groups["cosine"] = float(self.similarity[place])
        return {name: round(value, 4) for name, value in groups.items()}


def _logistic(value: float) -> float:
    return float(1 / (1 + np.exp(-value)))
