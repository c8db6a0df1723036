"""The signals that a score is summed from: one number for each selected row."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mnemolog.recall.cache.table import Mask, Places, Scores, Selection
from mnemolog.recall.cues import Cues

Features = dict[str, Scores]
T = TypeVar("T", bound=np.generic)

K1, B = 1.2, 0.7  # BM25
WINDOW_TERMS = 24
NAME_SHARE = 0.3
DAY = 86_400.0
LONG_TURN_TERMS = 40
# With few memories their spread of similarities says little, so it is drawn towards a usual one.
USUAL_SPREAD, USUAL_SPREAD_ROWS = 0.05, 10
# Small talk crowds out evidence only in a long history. Its signs count half with this many memories.
LONG_HISTORY_ROWS = 50


class Threads:
    """Looks along conversations. A memory that is not a turn has no neighbours, and is its own session."""

    def __init__(self, rows: Selection) -> None:
        thread = np.ascontiguousarray(rows["thread"])
        self.is_turn: Mask = thread != 0
        self._joined = {step: (thread[step:] == thread[:-step]) & self.is_turn[step:] for step in (1, 2)}
        opens = np.concatenate([[True], ~self._joined[1]])
        self._starts, self._session = np.flatnonzero(opens), np.cumsum(opens) - 1

    def before(self, values: NDArray[T], step: int = 1) -> NDArray[T]:
        moved = np.zeros_like(values)
        moved[..., step:] = values[..., :-step] * self._joined[step]
        return moved

    def after(self, values: NDArray[T], step: int = 1) -> NDArray[T]:
        moved = np.zeros_like(values)
        moved[..., :-step] = values[..., step:] * self._joined[step]
        return moved

    def around(self, present: Mask) -> Mask:
        """Whether it holds within two turns."""
        return (
            present
            | self.before(present)
            | self.after(present)
            | self.before(present, 2)
            | self.after(present, 2)
        )

    def best(self, values: NDArray[T]) -> NDArray[T]:
        highest = np.maximum.reduceat(values, self._starts, axis=-1)
        spread: NDArray[T] = highest.take(self._session, axis=-1)
        return spread


@dataclass(frozen=True, slots=True)
class Lexical:
    """All that is known without vectors."""

    features: Features
    coverage: Scores  # the share of the query that each row has, with rare terms counting for more
    exact: Scores  # 1 if it has the query's ids, or the query spells out its key
    threads: Threads


def lexical(rows: Selection, cues: Cues) -> Lexical:
    count, threads = len(rows), Threads(rows)
    hit_terms, hit_rows, hit_counts = rows.find(cues.terms)
    speaker_term = rows.speaker_among(cues.terms)
    frequency = np.bincount(hit_terms, minlength=len(cues.terms))
    rarity = np.log1p((count - frequency + 0.5) / (frequency + 0.5))
    named = np.flatnonzero(np.bincount(speaker_term + 1, minlength=1)[1:])
    # The speaker who is asked about is matched as a speaker. In a text that name is mostly a greeting.
    rarity[named[:1]] *= NAME_SHARE
    # Words that no memory has count half: they would make every match of a wordy query look poor.
    norm = np.sqrt((rarity**2 * np.where(frequency > 0, 1, 0.5)).sum()) or 1.0

    length = rows["length"].astype(np.float32)
    damping = K1 * (1 - B + B * length[hit_rows] / max(length.mean(), 1))
    saturated = hit_counts * (K1 + 1) / (hit_counts + damping)
    keywords = _sum(hit_rows, rarity[hit_terms] * saturated / norm, count)

    rarest = np.argsort(-rarity * (frequency > 0), kind="stable")[
        : min(WINDOW_TERMS, np.count_nonzero(frequency))
    ]
    line = np.full(len(cues.terms), len(rarest))
    line[rarest] = np.arange(len(rarest))
    present = np.zeros((len(rarest) + 1, count), bool)
    present[line[hit_terms], hit_rows] = True
    present, share = present[:-1], (rarity[rarest] / norm).astype(np.float32)

    is_id = np.array([term in cues.ids for term in cues.terms], bool)
    exact = _sum(hit_rows, is_id[hit_terms] / max(len(cues.ids), 1), count)
    features = {
        "keywords": keywords,
        # An answer seldom repeats the words of the question before it.
        "neighbours.asked": threads.before(keywords * rows["asks"]),
        "neighbours.coverage": share @ threads.around(present),
        "session.coverage": share @ threads.best(present),
        "speaker": speaker_term == (named[0] if len(named) else -2),
        **_time(rows, cues),
        **_substance(rows, threads),
    }
    return Lexical(
        {name: np.asarray(values, np.float32) for name, values in features.items()},
        _sum(hit_rows, rarity[hit_terms] / (rarity.sum() or 1.0), count),
        np.maximum(exact, rows.key_among(cues.keys)),
        threads,
    )


def dense(found: Lexical, similarity: Scores, centred: Scores, sample: Places) -> Features:
    """`similarity` is each row's cosine with the query, and `centred` that less the mean of the `sample`.

    Both are NaN where a row's vector is not at hand. Such a row is taken to be as close as its keywords
    suggest, so a memory that is not embedded yet competes on equal terms.
    """
    known = ~np.isnan(similarity)
    closeness = _standard(similarity, sample)
    reach = max(float(closeness.max()), 2.0)
    closeness = np.where(known, closeness, found.coverage * np.float32(reach))
    match = np.maximum(closeness, 0)
    return {
        "vector": closeness,
        "vector.centred": _standard(centred, sample),
        "neighbours.before": found.threads.before(match),
        "neighbours.two_before": found.threads.before(match, 2),
        "neighbours.after": found.threads.after(match),
        "session.best": found.threads.best(match),
    }


def _standard(values: Scores, sample: Places) -> Scores:
    """Standard scores against the sample; 0 for NaN."""
    sampled = values[sample]
    sampled = sampled[~np.isnan(sampled)]
    if not len(sampled):
        return np.zeros_like(values)
    squares = sampled.var() * len(sampled) + USUAL_SPREAD**2 * USUAL_SPREAD_ROWS
    scores: Scores = (values - sampled.mean()) / np.float32(
        np.sqrt(squares / (len(sampled) + USUAL_SPREAD_ROWS))
    )
    scores[np.isnan(scores)] = 0
    return scores


def _time(rows: Selection, cues: Cues) -> Features:
    anchored = ~np.isnan(rows["anchor_start"])
    within = near = spoken_of = np.zeros(len(rows), np.float32)
    if cues.period is not None:
        start, end = cues.period.start.timestamp(), cues.period.end.timestamp()
        days = np.maximum(np.maximum(start - rows["time"], rows["time"] - end), 0) / DAY
        within, near = days == 0, np.exp(-np.minimum(days, 350) / 7)
        overlap = np.minimum(rows["anchor_end"], end) - np.maximum(rows["anchor_start"], start)
        spoken_of = np.sqrt(np.fmax(overlap / (rows["anchor_end"] - rows["anchor_start"]), 0))
    return {
        "time.within": np.maximum(within, spoken_of),
        "time.near": np.maximum(near, spoken_of),
        "time.when": anchored * np.float32(cues.asks_when),
    }


def _substance(rows: Selection, threads: Threads) -> Features:
    """Signs that a turn tells something. What was stored by itself, or extracted as a fact, does."""
    turn = threads.is_turn
    weight = np.float32(len(rows) / (len(rows) + LONG_HISTORY_ROWS))
    stated = np.where(turn, np.minimum(rows["stated"], LONG_TURN_TERMS), LONG_TURN_TERMS / 2)
    return {
        "substance.fact": weight * (rows["derived"] & threads.is_turn.any()),
        "substance.stated": weight * np.log1p(stated),
        "substance.personal": weight * np.where(turn, rows["personal"], 0.5),
        "substance.question": weight * (turn & rows["is_question"]),
        "substance.names": weight * (turn & rows["names"]),
        "substance.dated": weight * (turn & ~np.isnan(rows["anchor_start"])),
        "substance.opening": weight * (turn & ~threads.before(turn, 2)),
    }


def _sum(places: Places, values: NDArray[np.floating], count: int) -> Scores:
    return np.bincount(places, values, count).astype(np.float32)
