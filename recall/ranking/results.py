"""The last steps of a ranking, which look at pairs of results."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from mnemolog.recall.cache.table import Scores
from mnemolog.recall.query import Query
from mnemolog.recall.ranking.scores import Ranking
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject

# A later result restates an earlier one if it has this share of the earlier's keywords from the query, and:
KEYWORD_SHARE = 0.6
# they are this alike, less what all of the subject's memories share, and it is about as near to the query;
ALIKE, COSINE_GAP = 0.4, 0.06
# or it says so in passing: a long turn is far from the query as a whole, but has this much of its words.
PASSING_ALIKE, PASSING_COVERAGE, LONG_TERMS = 0.25, 0.35, 15
# The query is about a fact that scores at most this much less than its turn.
FACT_GAP = 3.0
PAIRED_RESULTS = 20
# A turn stands for a fact derived from it if it has this share of the fact's length.
TURN_SHARE = 0.6


@dataclass(slots=True)
class Hit:
    subject: Subject
    record: Record
    place: int = -1  # in the selection, if it was ranked
    score: float = 1.0
    explanation: dict[str, float] | None = None
    outdated: bool = False  # a later statement of the same thing stands above it
    keys: Set[str | None] = frozenset()  # of the facts that it stands for and that the query is about

    @property
    def identity(self) -> tuple[str, str, int]:
        return self.subject.id, self.record.id, self.record.version


def results_of(hits: list[Hit], ranking: Ranking, query: Query) -> list[Hit]:
    """From hits in order of rank to the results, with their scores."""
    if not hits:
        return []
    facts = [hit for hit in hits if hit.record.fact is not None and hit.record.key is not None]
    hits = one_place_each(hits, query.request.top_k)
    for hit in hits:
        hit.keys = {
            fact.record.key
            for fact in facts
            if (fact.record is hit.record or hit.record.id in fact.record.origins)
            and ranking.total[fact.place] >= ranking.total[hit.place] - FACT_GAP
        }
    for hit, score in zip(hits, ranking.scores(np.array([hit.place for hit in hits])).tolist(), strict=True):
        hit.score = round(score, 4)
        hit.explanation = ranking.explain(hit.place) if query.request.explain else None
    return newer_first([hit for hit in hits if hit.score >= query.threshold], ranking)


def one_place_each(hits: list[Hit], count: int) -> list[Hit]:
    """The first `count` places, where a turn and its facts share one. `hits` stay as they are.

    The place is that of the best of them, and shows the turn, unless the turn says little by itself
    ("Berlin", "sorry, the AX-20"). What is current and what is superseded never share a place.
    """
    turns = {(hit.record.id, hit.record.status): hit.record for hit in hits[::-1] if not _is_fact(hit.record)}
    shown: dict[tuple[str, int], Record] = {}  # by id and version: the record that shows in its place
    for fact in (hit.record for hit in hits if _is_fact(hit.record)):
        sources = [turn for id in fact.origins if (turn := turns.get((id, fact.status)))]
        # A model's fact from several turns says what none of them does.
        own = [turn for turn in sources if turn.event_id == fact.event_id or len(fact.origins) == 1]
        revised = fact.fact is not None and fact.fact.predicate == "revised"
        stands = fact
        if own and not revised and len(own[0].text) >= TURN_SHARE * len(fact.text):
            stands = shown[fact.id, fact.version] = own[0]
        for turn in sources:
            if turn is stands:
                shown[turn.id, turn.version] = turn
            elif turn in own or len(turn.text) <= len(fact.text):
                shown.setdefault((turn.id, turn.version), stands)
    placed: dict[tuple[str, int], Hit] = {}
    for hit in hits:
        record = shown.get((hit.record.id, hit.record.version), hit.record)
        if len(placed) < count and (record.id, record.version) not in placed:
            placed[record.id, record.version] = Hit(hit.subject, record, hit.place)
    return list(placed.values())


def _is_fact(record: Record) -> bool:
    return record.key is not None or record.fact is not None


def newer_first(hits: list[Hit], ranking: Ranking) -> list[Hit]:
    """Move each later statement of a thing just above the earlier. Scores stay with the positions."""
    cues, head = ranking.first.cues, hits[:PAIRED_RESULTS]
    if len(head) < 2 or cues.past or cues.earliest:
        return hits
    places = np.array([hit.place for hit in head])
    names = ("said", "number", "thread", "length", "speaker_first", "status", "confidence", "importance")
    rows = {name: ranking.rows[name][places] for name in names}
    said, number, thread = rows["said"], rows["number"], rows["thread"]
    # [older, newer]
    later = (said > said[:, None]) | ((said == said[:, None]) & (number > number[:, None]) & (thread == 0))
    coverage, exact = ranking.first.lexical.coverage[places], ranking.first.lexical.exact[places]
    further = (ranking.similarity[places][:, None] - ranking.similarity[places]) * ranking.stretch
    alike, covers = _alike(ranking, head), coverage >= KEYWORD_SHARE * coverage[:, None]
    outright = (alike >= ALIKE) & ~(further > COSINE_GAP)
    in_passing = (alike >= PASSING_ALIKE) & (coverage >= PASSING_COVERAGE) & (rows["length"] >= LONG_TERMS)
    restates = later & covers & (outright | (in_passing & (said > said[:, None])))
    in_period = ranking.first.lexical.features["time.near"][places]
    restates &= (exact >= exact[:, None]) & (in_period >= in_period[:, None] - 0.01)
    for column in (rows["speaker_first"], rows["status"], ranking.rows.source[places]):
        restates &= column == column[:, None]
    restates &= rows["confidence"] >= rows["confidence"][:, None]
    restates &= rows["importance"] >= rows["importance"][:, None] - 0.25
    # What the rules made of a turn is sure only if it is short. A long one says several things.
    short = rows["length"] < LONG_TERMS
    restates &= ~(short & np.array([hit.record.intent in ("hypothetical", "question") for hit in head]))
    for older, newer in np.argwhere(restates).tolist():
        restates[older, newer] = not _told_apart(head[older], head[newer], short[newer])
    for newer, hit in enumerate(head):
        amends = hit.record.type in ("correction", "state_change")
        if amends or hit.record.rule == "turn.ahead":
            for older in _overtaken(hit.record, head):
                restates[older, newer] = later[older, newer] or said[older] == said[newer]
                head[older].outdated |= amends

    order = list(range(len(head)))
    for older, newer in np.argwhere(restates).tolist():
        if order.index(newer) > order.index(older):
            order.remove(newer)
            order.insert(order.index(older), newer)
    scores = [hit.score for hit in head]
    for position, at in enumerate(order):
        head[at].score = scores[position]
    return [head[at] for at in order] + hits[PAIRED_RESULTS:]


def _overtaken(turn: Record, hits: list[Hit]) -> list[int]:
    """The places of what the turn links to, and of the facts that rest on nothing else."""
    links = set(turn.links)
    return [
        at
        for at, record in enumerate(hit.record for hit in hits)
        if record.id in links or (record.key and record.origins and links.issuperset(record.origins))
    ]


def _alike(ranking: Ranking, hits: list[Hit]) -> Scores:
    """Pairwise. Where a vector is missing, a pair is alike if it has most of the query's keywords."""
    places = np.array([hit.place for hit in hits])
    covered = ranking.first.lexical.coverage[places] >= 0.6
    alike: Scores = (covered & covered[:, None]).astype(np.float32)
    known = ~np.isnan(ranking.similarity[places])
    if ranking.vectors is not None and ranking.centre is not None:
        rows = ranking.vectors.matrix[np.searchsorted(ranking.vectors.places, places[known])]
        rows = rows - ranking.centre
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        alike[np.ix_(known, known)] = rows @ rows.T
    return alike


def _told_apart(older: Hit, newer: Hit, short: bool) -> bool:
    """Different keys are different things. A fact that had changed would be superseded or linked."""
    if older.keys and (short or newer.record.key is not None):
        return older.keys.isdisjoint(newer.keys)
    return None not in (older.record.key, newer.record.key) and older.record.key != newer.record.key
