"""Finds what "earlier", "last time" or "刚才" means."""

from collections import Counter

from mnemolog.memory.draft import Draft
from mnemolog.memory.talk.resolve import is_turn
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import Part
from mnemolog.perception.rules.swaps import topic_of
from mnemolog.perception.sentences import plain
from mnemolog.schemas.record import Record

READ_CHARS = 400


def referred_to(draft: Draft, part: Part) -> Record | None:
    """The turn that shares its rarest words; with no word shared, the last one that its wording allows."""
    words, text = lexicon(part.language), plain(part.text[:READ_CHARS])
    turns = [one for one in draft.nearby() if is_turn(one)]
    topic = topic_of(text, words)
    shared = [topic & draft.said(one.text[:READ_CHARS], part.language).terms for one in turns if topic]
    counts = Counter(term for found in shared for term in found)
    if counts:
        # What was referred to goes before another reference to it.
        scores = [
            sum(1 / counts[term] for term in found) * (0.5 if turn.type == "cross_turn_reference" else 1)
            for turn, found in zip(turns, shared, strict=True)
        ]
        return turns[scores.index(max(scores))]
    if words["other_session"].search(text):
        turns = [one for one in turns if one.session_id != draft.event.session_id] or turns
    else:
        turns = [one for one in turns if one.session_id == draft.event.session_id]
    if words["you_said"].search(text):
        return next(
            (one for one in turns if (one.role, one.speaker) != (draft.event.role, draft.event.speaker)), None
        )
    return turns[0] if turns and len(topic) <= 1 else None
