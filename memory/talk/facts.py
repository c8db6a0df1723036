"""What each claim does to the fact under its key, and to the turns that stated an outdated value.

Claims are weighed first, and written once the turn is.
"""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from mnemolog.language.terms import terms
from mnemolog.memory.draft import Draft, advance, backfill, is_late, last_word, retract, true_since
from mnemolog.memory.readings import is_number, spike_rule, with_reading
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import Claim, Part
from mnemolog.perception.rules.entities import ANY_KIND, entity_key
from mnemolog.perception.rules.facts import says_more
from mnemolog.perception.rules.parts import repeat_key_of
from mnemolog.perception.rules.values import gist
from mnemolog.perception.sentences import language_of, plain, sentences
from mnemolog.schemas.event import RULE_KEY_PREFIX
from mnemolog.schemas.fields import EventType
from mnemolog.schemas.record import Record, Triple

Verdict = Literal["new", "repeated", "changed", "retracted", "late"]

TRIMMED = "turn.trimmed"


@dataclass(slots=True)
class Effect:
    verdict: Verdict
    claim: Claim
    current: Record | None
    spike: str | None = None

    @property
    def replaces(self) -> bool:
        """Whether a known value gives way. A plain reading and an entity's first status replace none."""
        if self.verdict not in ("changed", "retracted") or self.claim.sort == "reading":
            return False
        return self.claim.sort != "entity" or (self.current is not None and self.current.value is not None)


def weigh(draft: Draft, claim: Claim, *, corrects: bool = False) -> Effect | None:
    """None if the claim changes nothing."""
    current = draft.by_key(claim.key)
    live = current is not None and draft.is_live(current)
    if current is not None and current.status in ("pending", "quarantined"):
        return None
    if current is None or not live:
        if claim.retracts:
            return None
        if claim.sort == "entity" and claim.value is None and draft.by_repeat_key(claim.key) is not None:
            return None
        late = current is not None and is_late(draft, current)
        return Effect("late" if late else "new", claim, current, _spike(draft, claim, None))
    if claim.sort == "entity" and claim.value is None:
        return None

    same = _same(claim, current)
    if claim.retracts:
        if not (same or claim.value is None or _names_it(claim, current)):
            return None
        return None if is_late(draft, current) else Effect("retracted", claim, current)
    if same and claim.sort != "reading":
        return Effect("repeated", claim, current)
    if is_late(draft, current):
        return None if claim.cautious else Effect("late", claim, current)
    if not (claim.announces_change or corrects) and _may_both_hold(draft, claim, current):
        return None
    return Effect("changed", claim, current, _spike(draft, claim, current))


def write(draft: Draft, effect: Effect, part: Part, turn: Record, also: Record | None = None) -> None:
    """`also` is another memory that states the value, and must go when the value does."""
    claim, verdict = effect.claim, effect.verdict
    current = effect.current and draft.by_id(effect.current.id)
    rule = turn.rule if turn.type == "correction" and turn.rule else f"fact.{verdict}"
    if current is not None and verdict == "retracted":
        ended = retract(draft, current, rule, by=turn.id)
        if ended.status == "superseded":
            retire_origins(draft, current)
        return
    record = _compose(draft, effect, part, turn, rule)
    if also is not None:
        record = replace(record, origins=(turn.id, also.id))
    if current is None:
        draft.create(record)
    elif verdict == "repeated":
        draft.reinforce(current, record)
    elif verdict == "late":
        backfill(draft, current, record)
        if (
            claim.sort not in ("entity", "reading")
            and (latest := draft.by_id(turn.id))
            and latest.status == "active"
        ):
            retire(draft, latest, claim.fact, last_word(current))
    else:
        advance(draft, current, record)
        if claim.sort != "entity" or current.value is not None:
            retire_origins(draft, current, but=turn.id)


def _compose(draft: Draft, effect: Effect, part: Part, turn: Record, rule: str) -> Record:
    claim, current = effect.claim, effect.current
    readings = None
    if claim.sort == "reading" and effect.verdict != "late":
        readings = with_reading(current.readings if current else None, claim.value, draft.perceived.time)
    named = f"{claim.fact.subject} {claim.fact.object} {claim.text}"
    entities = tuple(one for one in part.entities if one in named or one not in part.text)
    # An id that is a fact's value counts as mentioned. Any other fact is found by its words, if they echo.
    id = next((one for one in entities if one in claim.fact.object and any(map(str.isdigit, one))), None)
    repeat_key = entity_key(ANY_KIND, id) if id else repeat_key_of(claim.text)
    return draft.compose(
        _type_of(effect, turn),
        claim.text,
        lasting=True,
        key=claim.key,
        value=claim.value,
        fact=claim.fact,
        origins=(turn.id,),
        rule=rule,
        repeat_key=None if claim.sort == "entity" or repeat_key == part.repeat_key else repeat_key,
        questions=claim.questions,
        readings=readings,
        entities=entities,
        intent=part.intent,
        urgency=part.urgency,
        time_anchor=part.time_anchor,
        inferred=claim.inferred,
    )


def _type_of(effect: Effect, turn: Record) -> EventType:
    if effect.claim.sort == "entity":
        return "entity_anchor"
    if effect.replaces:
        return "correction" if turn.type == "correction" else "state_change"
    if effect.claim.preference or turn.type == "intent_confirmation":
        return "intent_confirmation"
    return "entity_anchor" if turn.type == "entity_anchor" and effect.claim.sort == "attribute" else "message"


def _spike(draft: Draft, claim: Claim, current: Record | None) -> str | None:
    if claim.sort != "reading" or not is_number(claim.value):
        return None
    return spike_rule(claim.key, claim.value, current.readings if current else None, draft.policy)


def _same(claim: Claim, current: Record) -> bool:
    # A key that ends with the value says it all, unless the tenant has given it another name.
    return (claim.many and claim.key.startswith(RULE_KEY_PREFIX)) or gist(claim.value) == gist(current.value)


def _names_it(claim: Claim, current: Record) -> bool:
    """Part of the value is enough: "I sold my Civic" ends "a Honda Civic"."""
    return not claim.many and set(gist(claim.value).split("-")) <= set(gist(current.value).split("-"))


def _may_both_hold(draft: Draft, claim: Claim, current: Record) -> bool:
    if claim.cautious:
        # Within one session, "the meeting" is one meeting.
        session = draft.event.session_id
        return claim.sort != "attribute" or session is None or session != current.session_id
    if claim.fact.predicate not in ("home", "origin"):
        return False
    # A city lies in a country, and a district in a city.
    new, old = str(claim.value), str(current.value)
    regions = [lexicon(language_of(one))["region"].fullmatch(one) is not None for one in (new, old)]
    if regions[0] == regions[1] and all(lexicon("en")["known_place"].fullmatch(one) for one in (new, old)):
        return False  # York is not in New York
    return regions[0] != regions[1] or gist(new) in gist(old) or gist(old) in gist(new)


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
    text = ""
    for piece in kept:
        # A clause that has lost the rest of its sentence needs a stop before the next sentence.
        if text.rstrip()[-1:].isalnum() and text.isascii() and piece[:1].isupper():
            text = text.rstrip() + ". "
        text += piece
    text = text.strip(" \n,;，；")
    lead = lexicon(language_of(text))["piece_lead"].match(text)
    return text[lead.end() :] if lead else text
