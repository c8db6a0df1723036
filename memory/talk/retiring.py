"""Takes an outdated statement out of recall, and leaves in place whatever else its turn said."""

from datetime import datetime
from itertools import pairwise

from msgspec.structs import replace

from mnemolog.language.terms import terms
from mnemolog.memory.draft import Draft, true_since
from mnemolog.perception.lexicon import Lexicon, lexicon
from mnemolog.perception.rules.passage import language_of, plain, sentences
from mnemolog.schemas.record import Record, Triple

LEAST_TERMS = {"en": 2, "zh": 6}  # of a piece that is worth keeping by itself
# A status or a reading is often told in passing. A turn with this many more terms is about something else.
MORE_TERMS = {"en": 3, "zh": 10}


def retire_origins(draft: Draft, replaced: Record, *, in_passing: bool = False, but: str = "") -> None:
    """Retire the turns that stated a fact's last value, or that withdrew it, `but` for one. With
    `in_passing`, a turn that is mostly about something else stays."""
    if replaced.fact is None:
        return
    for id in replaced.links if replaced.status == "superseded" else replaced.origins:
        turn = draft.by_id(id)
        if turn is None or turn.key is not None or turn.status != "active" or id == but:
            continue
        if turn.type != "value_spike" and not (in_passing and _says_more(turn, replaced.fact)):
            retire(draft, turn, replaced.fact.object, draft.perceived.time)


def retire(draft: Draft, turn: Record, outdated: str, at: datetime) -> Record:
    """Supersede the turn. If it also said other things, they become its next version instead."""
    rest = "" if outdated == turn.text else _without(turn.text, outdated)
    if not rest:
        return draft.supersede(turn, at)
    trimmed = replace(
        turn,
        text=rest,
        rule="turn.trimmed",
        repeat_key=None,
        questions=(),
        entities=tuple(one for one in turn.entities if one in rest or one not in turn.text),
        true_from=max(at, true_since(turn)),
    )
    return draft.succeed("updated", turn, trimmed)


def pieces(text: str) -> list[tuple[int, int]]:
    """The stretches that can stand alone: sentences, and clauses with a subject of their own."""
    breaks = lexicon(language_of(text))["piece_break"]
    found: list[tuple[int, int]] = []
    for start, end in sentences(text):
        cuts = [start, *(one.end() for one in breaks.finditer(text, start, end) if one.end() < end), end]
        found += pairwise(cuts)
    return found


def _without(text: str, outdated: str) -> str:
    said, language = plain(text), language_of(text)
    words = lexicon(language)
    spans = pieces(said)
    stale = [outdated.casefold() in said[start:end].casefold() for start, end in spans]
    if not any(stale):
        # The value was put in other words, as "single" for "we broke up". Only a short turn is surely that.
        wanted = set(terms(outdated))
        stale = [
            _may_state(said[start:end], words) or not wanted.isdisjoint(terms(said[start:end]))
            for start, end in spans
        ]
        if not any(stale):
            return ""
    kept = [
        span
        for place, span in enumerate(spans)
        if not stale[place]
        and not (place and stale[place - 1] and words["goes_on"].match(said[slice(*span)]))
    ]
    if not any(
        len(terms(said[start:end])) >= LEAST_TERMS[language] and not words.is_filler(said[start:end])
        for start, end in kept
    ):
        return ""
    rest = "".join(text[start:end] for start, end in kept).strip(" \n,;，；")
    lead = words["piece_lead"].match(rest)
    return rest[lead.end() :] if lead else rest


def _may_state(piece: str, words: Lexicon) -> bool:
    """It has a verb by which facts are told."""
    return bool(words.scan(piece.lower().encode()).heads)


def _says_more(turn: Record, fact: Triple) -> bool:
    told = terms(f"{fact.subject} {fact.predicate} {fact.object}")
    return len(set(terms(turn.text)).difference(told)) > MORE_TERMS[language_of(turn.text)]
