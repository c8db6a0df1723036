"""The signals that a score is summed from: one number for each selected row."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mnemolog.recall.cache.columns import topic_bits
from mnemolog.recall.cache.table import Mask, Places, Scores, Selection
from mnemolog.recall.cues import Cues

Features = dict[str, Scores]
T = TypeVar("T", bound=np.generic)

K1, B = 1.2, 0.7  # BM25
WINDOW_TERMS = 24
# Words that no memory has count half, and only this many: else every match of a wordy query looks poor.
ABSENT_TERMS = 12
NAME_SHARE = 0.3
MOST_NEW_TERMS = 8
# The items of a list were said apart, so the session around one counts for less.
SESSION_SHARE_IN_LISTS = 0.5
DAY = 86_400.0
# What is said just outside a period, against what is said in it. More is told afterwards than planned before.
SAID_BEFORE, SAID_AFTER = 0.5, 0.8
# A turn of this many terms depends on its neighbours half as much as a turn of one word.
USUAL_TURN_TERMS = 20
# Small talk crowds out evidence only in a long history. Its signs count half with this many memories.
LONG_HISTORY_ROWS = 50


class Threads:
    """Groups rows into turns, since a long turn is stored in parts, and turns into sessions.

    Texts that belong to no conversation have their day as a session, and no neighbours. Any other memory is a
    turn and a session by itself.
    """

    def __init__(self, rows: Selection) -> None:
        thread = rows["thread"]
        self._turn_starts, self.turn = _runs(rows["turn"])
        self._session_starts, self.session = _runs(thread)
        self.turns, self.sessions = len(self._turn_starts), len(self._session_starts)
        thread, talk = thread[self._turn_starts], rows["in_conversation"][self._turn_starts]
        self._joined = {step: (thread[step:] == thread[:-step]) & talk[step:] for step in (1, 2)}

    def by_turn(self, values: NDArray[T]) -> NDArray[T]:
        """The highest of each turn's parts."""
        return values if self.turns == len(values) else np.maximum.reduceat(values, self._turn_starts)

    def before(self, of_turns: NDArray[T], step: int = 1) -> NDArray[T]:
        moved = np.zeros_like(of_turns)
        moved[..., step:] = of_turns[..., :-step] * self._joined[step]
        return moved

    def after(self, of_turns: NDArray[T], step: int = 1) -> NDArray[T]:
        moved = np.zeros_like(of_turns)
        moved[..., :-step] = of_turns[..., step:] * self._joined[step]
        return moved

    def around(self, of_turns: Mask) -> Mask:
        """Whether it holds within two turns."""
        near: Mask = of_turns | self.before(of_turns) | self.after(of_turns)
        return near | self.before(of_turns, 2) | self.after(of_turns, 2)

    def best_in_session(self, values: NDArray[T]) -> NDArray[T]:
        best: NDArray[T] = np.maximum.reduceat(values, self._session_starts)[self.session]
        return best


def _runs(ids: NDArray[np.int64]) -> tuple[Places, Places]:
    """Where each run of one id starts, and the run of each row. A 0 stands alone."""
    opens = np.concatenate([[True], ids[1:] != ids[:-1]]) | (ids == 0)
    return np.flatnonzero(opens), np.cumsum(opens) - 1


@dataclass(frozen=True, slots=True)
class Lexical:
    """All that is known without vectors."""

    features: Features
    coverage: Scores  # the share of the query that each row has, with rare terms counting for more
    exact: Scores  # 1 if it has the query's ids, or the query spells out its key
    in_period: Mask  # it was said in the query's period, or speaks of it
    brevity: Scores  # of its turn, from 0 to 1
    history: float  # how long the history is, from 0 to 1
    threads: Threads


@dataclass(frozen=True, slots=True)
class _History:
    """The signals that no query moves."""

    threads: Threads
    damping: Scores  # BM25's, by the row's length
    brevity: Scores
    share: float
    substance: Features


def _history(rows: Selection) -> _History:
    threads, length = Threads(rows), rows["length"].astype(np.float32)
    brevity = USUAL_TURN_TERMS / (USUAL_TURN_TERMS + _sum(threads.turn, length, threads.turns))
    share = len(rows) / (len(rows) + LONG_HISTORY_ROWS)
    return _History(
        threads,
        np.asarray(K1 * (1 - B + B * length / max(length.mean(), 1)), np.float32),
        np.asarray(brevity[threads.turn], np.float32),
        share,
        {name: np.asarray(values * share, np.float32) for name, values in _substance(rows, threads).items()},
    )


def lexical(rows: Selection, cues: Cues) -> Lexical:
    known = rows.derived(_history)
    count, threads, brevity, history = len(rows), known.threads, known.brevity, known.share
    terms = list(cues.terms)
    hit_terms, hit_rows, hit_counts = rows.find(terms)
    frequency = np.bincount(hit_terms, minlength=len(terms))
    rarity = np.log1p((count - frequency + 0.5) / (frequency + 0.5)) * list(cues.terms.values())
    speaker_term = rows.speaker_among(terms)
    named = np.flatnonzero(np.bincount(speaker_term + 1, minlength=1)[1:])
    # The speaker who is asked about is matched as a speaker. In a text that name is mostly a greeting.
    rarity[named[:1]] *= NAME_SHARE
    absent = np.sort(rarity[frequency == 0])[-ABSENT_TERMS:]
    norm = np.sqrt((rarity[frequency > 0] ** 2).sum() + (absent**2).sum() / 2) or 1.0

    damping = known.damping[hit_rows]
    keywords = _sum(
        hit_rows, rarity[hit_terms] * hit_counts * (K1 + 1) / (hit_counts + damping) / norm, count
    )

    rarest = np.argsort(-rarity * (frequency > 0), kind="stable")[
        : min(WINDOW_TERMS, np.count_nonzero(frequency))
    ]
    line, share = np.full(len(terms), len(rarest)), (rarity[rarest] / norm).astype(np.float32)
    line[rarest] = np.arange(len(rarest))

    def present(group: Places, groups: int) -> Mask:
        """For each of the rarest terms, the groups of rows that have it."""
        found = np.zeros((len(rarest) + 1, groups), bool)
        found[line[hit_terms], group[hit_rows]] = True
        return found[:-1]

    in_period, near_period = _nearness_in_time(rows, cues)
    # An assistant mostly repeats and elaborates what it was told, unless the query asks for its words.
    assistant = {"assistant": 1.0, "user": -1.0, "both": -history / 2, None: -history}[cues.voice]
    features = {
        "keywords": keywords,
        "neighbours.coverage": (share @ threads.around(present(threads.turn, threads.turns)))[threads.turn],
        "session.coverage": (share @ present(threads.session, threads.sessions))[threads.session]
        * brevity
        * _session_share(cues),
        "speaker.named": speaker_term == (named[0] if len(named) else -2),
        "speaker.role": rows["by_assistant"] * assistant,
        "time.period": near_period,
        "time.when": ~np.isnan(rows["anchor_start"]) & cues.asks_when,
        "topic": rows["topics"] & topic_bits(cues.topics) != 0,
        **known.substance,
    }
    is_id = np.array([term in cues.ids for term in terms], bool)
    return Lexical(
        {name: np.asarray(values, np.float32) for name, values in features.items()},
        _sum(hit_rows, rarity[hit_terms] / (rarity.sum() or 1.0), count),
        np.maximum(
            _sum(hit_rows, is_id[hit_terms] / max(len(cues.ids), 1), count), rows.key_among(cues.keys)
        ),
        in_period,
        brevity,
        history,
        threads,
    )


def dense(rows: Selection, cues: Cues, found: Lexical, closeness: Scores) -> Features:
    """`closeness` is each row's standard score against the query, and NaN where its vector is not at hand.

    Such a row is taken to be as close as its keywords suggest, so a memory that is not embedded yet competes
    on equal terms. A standard score is a lead over the other rows, so words that all have suggest nothing.
    """
    reach, threads = np.fmax.reduce(closeness, initial=2.0), found.threads
    closeness = np.where(np.isnan(closeness), (found.coverage - found.coverage.mean()) * reach, closeness)
    match = np.maximum(closeness + found.features["keywords"], 0)
    return {
        "vector": closeness,
        # An answer seldom repeats the words of the question before it.
        "neighbours.asked": threads.before(threads.by_turn(match * rows["asks"] * found.brevity))[
            threads.turn
        ],
        "session.best": threads.best_in_session(match) * _session_share(cues),
    }


def _session_share(cues: Cues) -> float:
    return SESSION_SHARE_IN_LISTS if cues.lists else 1.0


def _nearness_in_time(rows: Selection, cues: Cues) -> tuple[Mask, Scores]:
    if cues.period is None:
        return np.zeros(len(rows), bool), np.zeros(len(rows), np.float32)
    start, end = cues.period.start.timestamp(), cues.period.end.timestamp()
    days = np.maximum(np.maximum(start - rows["time"], rows["time"] - end), 0) / DAY
    near = np.exp(-np.minimum(days, 350) / 7) * np.where(rows["time"] < start, SAID_BEFORE, SAID_AFTER)
    overlap = np.minimum(rows["anchor_end"], end) - np.maximum(rows["anchor_start"], start)
    spoken_of = np.sqrt(np.fmax(overlap / (rows["anchor_end"] - rows["anchor_start"]), 0))
    repeated = (start <= rows["said"]) & (rows["said"] < end)
    said_then = ((start <= rows["time"]) & (rows["time"] < end)) | repeated
    # The query itself may have been stored as a turn, and a question tells nothing of its period.
    in_period = said_then | ((spoken_of > 0) & (rows["stated"] > 0))
    return in_period, np.maximum(np.maximum(near, spoken_of), said_then)


def _substance(rows: Selection, threads: Threads) -> Features:
    """Signs that a turn tells something. What was stored by itself, or extracted as a fact, does."""
    talk = rows["in_conversation"]
    stated = np.where(talk, np.minimum(rows["stated"], 2 * USUAL_TURN_TERMS), USUAL_TURN_TERMS)
    return {
        "substance.stated": np.log1p(stated),
        "substance.personal": np.where(talk, rows["personal"], 0.5),
        "substance.names": talk & rows["names"],
        # What is said for the first time is seldom an echo or small talk.
        "substance.new": np.log1p(np.minimum(rows["new_terms"], MOST_NEW_TERMS)),
        "substance.opening": talk & ~threads.before(np.ones(threads.turns, bool), 2)[threads.turn],
    }


def _sum(places: Places, values: NDArray[np.floating], count: int) -> Scores:
    return np.bincount(places, values, count).astype(np.float32)
