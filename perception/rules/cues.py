"""The perception event that a turn's words suggest, before anything is known of earlier turns."""

import re

from mnemolog.perception.perceived import Claim, Part, Trigger
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.rules.persons import Person
from mnemolog.schemas.event import Event

_QUANTITY = re.compile(r"\d|[一二两三四五六七八九十百千][十百千万倍度]")


def suggested_trigger(passage: Passage, event: Event, part: Part, me: Person | None) -> Trigger | None:
    cues = passage.cues
    by_agent = event.role in ("assistant", "tool") and event.speaker is None
    if "spike" in cues and _QUANTITY.search(passage.text) and _asserted(passage, "spiking"):
        return Trigger("value_spike", "spike.words")
    reports = event.role not in ("user", "system") and passage.shows("decision" if event.role else "report")
    if reports and _asserted(passage, "finished", unless="undone"):
        return Trigger("decision", "decision.reported")
    if "remember" in cues and not by_agent and not passage.shows("recollection"):
        return Trigger("intent_confirmation", "intent.remember")
    if part.refers_back:
        return Trigger("cross_turn_reference", "reference")
    if by_agent or me is None:
        return None
    if part.claims and any(_is_own_preference(claim, me) for claim in part.claims):
        return Trigger("intent_confirmation", "intent.preference")
    if "preference" in cues and _asserted(passage, "preferring"):
        return Trigger("intent_confirmation", "intent.preference")
    return None


def _is_own_preference(claim: Claim, me: Person) -> bool:
    return claim.preference and not claim.retracts and claim.fact.subject == me.label


def _asserted(passage: Passage, pattern: str, unless: str | None = None) -> bool:
    """Whether the pattern is found outside questions and conditions."""
    for found in passage.lexicon[pattern].finditer(passage.text):
        at = found.end() - 1
        clause = passage.clause_at(at)
        if passage.asserts(clause, at) and not (unless and passage.has(unless, clause.start, found.end())):
            return True
    return False
