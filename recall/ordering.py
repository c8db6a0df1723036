"""The last steps of a ranking, which look at pairs of results. No I/O."""

from dataclasses import dataclass

import numpy as np

from mnemolog.recall.ranking import Ranking
from mnemolog.recall.table import Scores
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject

# Two results state one thing if they are this alike, less what all of the subject's memories share,
ALIKE = 0.25
# and the newer has this share of the older's keywords, and is at most this much further from the query.
KEYWORD_SHARE, COSINE_GAP = 0.7, 0.06
PAIRED_RESULTS = 20


@dataclass(slots=True)
class Hit:
    subject: Subject
    record: Record
    place: int = -1  # in the view, if it was ranked
    score: float = 1.0
    explanation: dict[str, float] | None = None
    outdated: bool = False  # a later statement of the same thing stands above it

    @property
    def identity(self) -> tuple[str, str, int]:
        return self.subject.id, self.record.id, self.record.version


def one_place_each(hits: list[Hit], count: int) -> list[Hit]:
    """The first `count` places, where a turn and the facts drawn from it share one.

    The best of them stands for all, but the turn takes over once a second of its facts would have had a place.
    """
    turns = {hit.record.id: hit for hit in hits if hit.record.key is None and hit.record.fact is None}
    placed: list[Hit] = []
    holder: dict[str, Hit] = {}  # by the id of a turn: the hit that stands for it
    for hit in hits:
        record = hit.record
        if len(placed) == count:
            break
        origins = (record.id,) if record.id in turns else record.origins if record.key or record.fact else ()
        shared = next((id for id in origins if id in holder), None)
        if shared is None:
            placed.append(hit)
            holder |= dict.fromkeys(origins, hit)
        elif shared in turns and turns[shared].record.status == record.status:
            if shared != record.id:
                holder[shared].record = turns[shared].record
        elif shared != record.id:
            placed.append(hit)  # the turn is superseded or hidden, so nothing else tells this fact
    return placed


def newer_first(hits: list[Hit], ranking: Ranking) -> list[Hit]:
    """Move each later statement of a thing just above the earlier. Scores stay with the positions."""
    cues, head = ranking.draft.cues, hits[:PAIRED_RESULTS]
    if len(head) < 2 or cues.past or cues.earliest or cues.period is not None:
        return hits
    places = np.array([hit.place for hit in head])
    rows = ranking.view.rows[places]
    said, number, thread = rows["said"], rows["number"], rows["thread"]
    # [older, newer]
    later = (said > said[:, None]) | ((said == said[:, None]) & (number > number[:, None]) & (thread == 0))
    coverage, exact = ranking.draft.lexical.coverage[places], ranking.draft.lexical.exact[places]
    further = ranking.similarity[places][:, None] - ranking.similarity[places]
    restates = later & (_alike(ranking, head) >= ALIKE) & ~(further > COSINE_GAP)
    restates &= (coverage >= KEYWORD_SHARE * coverage[:, None]) & (exact >= exact[:, None])
    for column in (rows["speaker_first"], rows["status"], ranking.view.part[places]):
        restates &= column == column[:, None]
    restates &= rows["confidence"] >= rows["confidence"][:, None]
    restates &= rows["importance"] >= rows["importance"][:, None] - 0.25
    ids = {hit.record.id: at for at, hit in enumerate(head)}
    for newer, hit in enumerate(head):
        if hit.record.type == "correction":
            for older in (ids[id] for id in hit.record.links if id in ids):
                restates[older, newer] = later[older, newer] or said[older] == said[newer]
                head[older].outdated = True

    order = list(range(len(head)))
    for older, newer in np.argwhere(restates).tolist():
        if order.index(newer) > order.index(older) and not _told_apart(
            head[older].record, head[newer].record
        ):
            order.remove(newer)
            order.insert(order.index(older), newer)
    scores = [hit.score for hit in head]
    for position, at in enumerate(order):
        head[at].score = scores[position]
    return [head[at] for at in order] + hits[PAIRED_RESULTS:]


def _alike(ranking: Ranking, hits: list[Hit]) -> Scores:
    """Pairwise. Where a vector is missing, a pair is alike if it has most of the query's keywords."""
    places = np.array([hit.place for hit in hits])
    covered = ranking.draft.lexical.coverage[places] >= 0.6
    alike: Scores = (covered & covered[:, None]).astype(np.float32)
    known = ~np.isnan(ranking.similarity[places])
    if ranking.vectors is not None and ranking.centre is not None:
        # The mean of a few memories is mostly those memories, so it counts for less.
        count = len(ranking.draft.sample)
        rows = ranking.vectors.matrix[np.searchsorted(ranking.vectors.places, places[known])]
        rows = rows - ranking.centre * (count / (count + 4))
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        alike[np.ix_(known, known)] = rows @ rows.T
    return alike


def _told_apart(older: Record, newer: Record) -> bool:
    """Different keys are different things."""
    return older.key is not None and newer.key is not None and older.key != newer.key
