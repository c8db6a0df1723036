"""Takes an outdated statement out of recall, and leaves in place whatever else its turn said."""

from datetime import datetime
from itertools import pairwise

from msgspec.structs import replace

from mnemolog.language.terms import terms
from mnemolog.memory.draft import Draft, true_since
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.rules.facts import says_more
from mnemolog.perception.sentences import language_of, plain, sentences
from mnemolog.schemas.record import Record, Triple

TRIMMED = "turn.trimmed"


def retire_origins(draft: Draft, replaced: Record, *, but: str = "") -> None:
    """Retire the turns that stated a fact's last value, or that withdrew it, `but` for one."""
    if replaced.fact is None:
        return
    for id in replaced.links if replaced.status == "superseded" else replaced.origins:
        turn = draft.by_id(id)
        if turn and turn.key is None and turn.status == "active" and id != but and turn.type != "value_spike":
            retire(draft, turn, replaced.fact, draft.perceived.time)


def retire(draft: Draft, turn: Record, outdated: Triple, at: datetime) -> None:
    """Supersede the turn. If it also said other things, they become its next version instead.

    Where the outdated words cannot be parted from others, the turn stays whole, and is marked as corrected.
    """
    rest = without(turn, outdated)
    if rest is None:
        draft.corrected.append(turn.id)
    elif not rest:
        draft.supersede(turn, at)
    else:
        trimmed = replace(
            turn,
            text=rest,
            rule=TRIMMED,
            repeat_key=None,
            questions=(),
            entities=tuple(one for one in turn.entities if one in rest or one not in turn.text),
            true_from=max(at, true_since(turn)),
        )
        draft.succeed("updated", turn, trimmed)


def pieces(text: str) -> list[tuple[int, int]]:
    """The stretches that can stand alone: sentences, and clauses with a subject of their own."""
    breaks = lexicon(language_of(text))["piece_break"]
    found: list[tuple[int, int]] = []
    for start, end in sentences(text):
        cuts = [start, *(one.end() for one in breaks.finditer(text, start, end) if one.end() < end), end]
        found += pairwise(cuts)
    return found


def without(turn: Record, outdated: Triple, *, strictly: bool = False) -> str | None:
    """The turn's text without a statement. None if more than that would go."""
    said = plain(turn.text)
    words, spans = lexicon(language_of(said)), pieces(said)
    value = plain(outdated.object).casefold()
    stale = [value in said[start:end].casefold() for start, end in spans]
    if not any(stale):
        # The value was put in other words, as "diabetes" for "diabetic".
        stale = [bool(words.scan(said[start:end].lower().encode()).phrases) for start, end in spans]
    # A piece such as "and it is lovely" only goes on about the one before it.
    for place in range(1, len(spans)):
        stale[place] |= stale[place - 1] and words["goes_on"].match(said[slice(*spans[place])]) is not None
    going = "".join(said[slice(*span)] for span, goes in zip(spans, stale, strict=True) if goes)
    if turn.pasted or not going or says_more(going, [outdated], strictly=strictly):
        return None
    kept = [span for span, goes in zip(spans, stale, strict=True) if not goes]
    rest = joined([turn.text[start:end] for start, end in kept])
    return "" if words.is_filler(plain(rest)) or not set(terms(rest)) - words.off_topic else rest


def joined(kept: list[str]) -> str:
    """Some of a text's pieces, without an "and" that has lost what came before it."""
    text = "".join(kept).strip(" \n,;，；")
    lead = lexicon(language_of(text))["piece_lead"].match(text)
    return text[lead.end() :] if lead else text
