"""The last steps of a ranking, which look at pairs of results."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from mnemolog.language.terms import exact_ids
from mnemolog.recall.ranking import weights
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
# From outside the period that a query asks about, a memory is evidence if it has this much of its words.
TIMELESS_COVERAGE = 0.5
# Or this much, if it was said soon after.
TOLD_LATER, TOLD_LATER_COVERAGE = timedelta(days=14), 0.2
_COMPARED: tuple[str, ...] = (
    "said",
    "number",
    "in_conversation",
    "by_assistant",
    "length",
    "speaker_first",
    "status",
)
_COMPARED += ("confidence", "importance")


@dataclass(slots=True)
class Hit:
    subject: Subject
    record: Record
    place: int = -1  # in the selection, if it was ranked
    score: float = 1.0
    explanation: dict[str, float] | None = None
    keys: Set[str | None] = frozenset()  # of the facts that it stands for and that the query is about
    # The parts of a long turn that stand on either side of this one.
    before: Record | None = None
    after: Record | None = None

    @property
    def identity(self) -> tuple[str, str, int]:
        return self.subject.id, self.record.id, self.record.version


def results_of(hits: list[Hit], ranking: Ranking) -> list[Hit]:
    """From hits in order of rank to the results, with their scores."""
    if not hits:
        return []
    query, records = ranking.query, [hit.record for hit in hits]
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
    return newer_first([hit for hit in hits if hit.score >= query.threshold], ranking, records)


def evidence_among(hits: list[Hit], ranking: Ranking, *, searched_all: bool) -> tuple[list[Hit], str | None]:
    """The results that belong in a prompt, and what to say if what was asked for is not stored."""
    cues, lexical = ranking.query.cues, ranking.lexical
    if cues.period and cues.asks_about_period and not (lexical.in_period & ranking.eligible).any():
        first, last = cues.period.start.date(), (cues.period.end - timedelta(microseconds=1)).date()
        # A fact holds over time, and what happened is often told some days later.
        kept = [
            hit
            for hit in hits
            if hit.keys
            or lexical.exact[hit.place]
            or lexical.coverage[hit.place] >= TIMELESS_COVERAGE
            or (
                cues.period.end <= hit.record.time < cues.period.end + TOLD_LATER
                and lexical.coverage[hit.place] >= TOLD_LATER_COVERAGE
            )
        ]
        return kept, f"Nothing is stored from {first}{'' if first == last else f' to {last}'}."
    from_then = any(lexical.in_period[hit.place] for hit in hits)
    if (
        hits
        and searched_all
        and cues.is_short
        and not from_then
        and ranking.answerability < weights.NO_ANSWER
    ):
        return [], "No stored memory was found to be relevant to this query."
    return hits, None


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
    placed: dict[object, Hit] = {}
    for hit in hits:
        record = shown.get((hit.record.id, hit.record.version), hit.record)
        # Each id in a sentence has a fact with that sentence as its text.
        place = (
            (record.origins, record.text, record.status) if record.origins else (record.id, record.version)
        )
        if len(placed) < count and place not in placed:
            placed[place] = Hit(hit.subject, record, hit.place)
    return list(placed.values())


def _is_fact(record: Record) -> bool:
    return record.key is not None or record.fact is not None


def newer_first(hits: list[Hit], ranking: Ranking, records: Iterable[Record]) -> list[Hit]:
    """Move each later statement of a thing just above the earlier. Each keeps its own score.

    `records` are all that were read, among them the turns that a fact stands for.
    """
    cues, head = ranking.query.cues, hits[:PAIRED_RESULTS]
    if len(head) < 2 or cues.past or cues.earliest:
        return hits
    places = np.array([hit.place for hit in head])
    rows = {name: ranking.rows[name][places] for name in _COMPARED}
    said, number = rows["said"], rows["number"]
    # [older, newer]
    later = (said > said[:, None]) | (
        (said == said[:, None]) & (number > number[:, None]) & ~rows["in_conversation"]
    )
    coverage, exact = ranking.lexical.coverage[places], ranking.lexical.exact[places]
    further = (ranking.cosine[places][:, None] - ranking.cosine[places]) * ranking.slope
    # Where a vector is missing, a pair is alike if both have most of the query's keywords.
    alike, covered = ranking.alike(places), coverage >= KEYWORD_SHARE
    alike = np.where(np.isnan(alike), covered & covered[:, None], alike)
    covers = coverage >= KEYWORD_SHARE * coverage[:, None]
    outright = (alike >= ALIKE) & ~(further > COSINE_GAP)
    in_passing = (alike >= PASSING_ALIKE) & (coverage >= PASSING_COVERAGE) & (rows["length"] >= LONG_TERMS)
    restates = later & covers & (outright | (in_passing & (said > said[:, None])))
    in_period = ranking.lexical.features["time.period"][places]
    as_timely = in_period >= in_period[:, None] - 0.01
    restates &= (exact >= exact[:, None]) & as_timely
    for column in (rows["speaker_first"], rows["by_assistant"], rows["status"], ranking.rows.source[places]):
        restates &= column == column[:, None]
    restates &= rows["confidence"] >= rows["confidence"][:, None]
    restates &= rows["importance"] >= rows["importance"][:, None] - 0.25
    # What the rules made of a turn is sure only if it is short. A long one says several things.
    short = rows["length"] < LONG_TERMS
    restates &= ~(short & np.array([hit.record.intent in ("hypothetical", "question") for hit in head]))
    for older, newer in np.argwhere(restates).tolist():
        restates[older, newer] = not _told_apart(head[older], head[newer], short[newer])
    outdated = {one.id: (*one.corrects, *one.follows) for one in records if one.corrects or one.follows}
    for newer, hit in enumerate(head):
        if ids := {id for own in (hit.record.id, *hit.record.origins) for id in outdated.get(own, ())}:
            for older, other in enumerate(each.record for each in head):
                rests_on_them = other.key and other.origins and ids.issuperset(other.origins)
                if older != newer and (other.id in ids or rests_on_them):
                    of_another_id = exact[newer] < exact[older] and exact_ids(hit.record.text)
                    if (of_another_id or not as_timely[older, newer]) and not hit.record.corrects:
                        continue  # it speaks of another thing, or another time, than the one asked about
                    restates[older, newer], restates[newer, older] = True, False

    order = list(range(len(head)))
    # The oldest pairs first, so that the last of a chain of changes ends on top.
    for older, newer in sorted(
        np.argwhere(restates).tolist(), key=lambda pair: (said[pair[1]], number[pair[1]])
    ):
        if order.index(newer) > order.index(older):
            order.remove(newer)
            order.insert(order.index(older), newer)
    return [head[at] for at in order] + hits[PAIRED_RESULTS:]


def _told_apart(older: Hit, newer: Hit, short: bool) -> bool:
    """Different keys are different things. A fact that had changed would be superseded or corrected."""
    if older.keys and (short or newer.record.key is not None):
        return older.keys.isdisjoint(newer.keys)
    return None not in (older.record.key, newer.record.key) and older.record.key != newer.record.key
