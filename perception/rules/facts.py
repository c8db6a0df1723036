"""All that a text claims, one claim for each key."""

import re
from collections.abc import Iterable, Sequence

from mnemolog.language.terms import terms
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import SOMEONE, Claim, Entity
from mnemolog.perception.rules.entities import entity_claims, reading_claims
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.rules.personal_facts import ATTRIBUTE_PATTERNS, attribute_facts, verb_facts
from mnemolog.perception.rules.persons import Voice
from mnemolog.perception.rules.tenant import TenantWords
from mnemolog.perception.rules.values import gist, topic_of
from mnemolog.perception.sentences import language_of, plain
from mnemolog.schemas.record import Triple

MAX_CLAIMS = 40
_STRAY_TERMS = {"en": 1, "zh": 2}
_CUES = {"reading", "status", *ATTRIBUTE_PATTERNS}


def claims_in(passage: Passage, voice: Voice, entities: Sequence[Entity], tenant: TenantWords) -> list[Claim]:
    if not (passage.scan.phrases or entities or passage.cues & _CUES):
        return []
    found = list(verb_facts(passage, voice))
    if "reading" in passage.cues:
        found += reading_claims(passage, voice, entities)
    for claim in attribute_facts(passage, voice):
        if claim.sort != "attribute" or not _is_told(passage, claim, found, entities):
            found.append(claim)
    if entities or "status" in passage.cues:
        # An id that is a fact's value lives and goes with that fact.
        values = " ".join(claim.fact.object for claim in found if claim.sort != "reading")
        found += [
            claim
            for claim in entity_claims(passage, voice, entities)
            if claim.value or claim.fact.object not in values
        ]
    by_key: dict[str, Claim] = {}
    for claim in sorted(found, key=lambda claim: claim.at)[:MAX_CLAIMS]:
        if SOMEONE not in claim.key:
            claim.key = tenant.key(claim.key)
        earlier = by_key.get(claim.key)
        if earlier is None or _has_the_last_word(claim, earlier):
            claim.announces_change |= earlier is not None and earlier.retracts and earlier.announces_change
            by_key[claim.key] = claim
        elif claim.retracts:
            earlier.cautious = False
    return list(by_key.values())


def says_more(text: str, facts: Iterable[Triple], *, strictly: bool = False) -> bool:
    """Whether a text tells of something besides these facts, as "I live in Leeds with my two cats" does."""
    text = plain(text)
    words = lexicon(language_of(text))
    for fact in facts:
        for told in (fact.object, *fact.subject.split("的"), fact.predicate):
            text = re.sub(re.escape(plain(told)), " ", text, flags=re.IGNORECASE) if told else text
        known = set(terms(f"{fact.subject} {fact.predicate}"))
        text = " ".join(word for word in text.split() if not known.issuperset(terms(word)))
    rest = words["telling"].sub(" ", text)
    return len(topic_of(rest, words)) > (0 if strictly else _STRAY_TERMS[words.language])


def _is_told(passage: Passage, attribute: Claim, others: Sequence[Claim], entities: Sequence[Entity]) -> bool:
    """Whether a more exact reading covers these words. "My order is 5821" names one order among many."""
    if any(
        one.start <= attribute.at + len(attribute.fact.predicate) and attribute.at < one.end
        for one in entities
    ):
        return attribute.cautious or not passage.lexicon["one_at_a_time"].search(attribute.fact.predicate)
    value = attribute.fact.object
    return any(
        not other.retracts and other.fact.object and value.startswith(other.fact.object) for other in others
    )


def _has_the_last_word(claim: Claim, earlier: Claim) -> bool:
    """The turn "I live in Berlin, I left Shanghai" ends with a retraction, and still means Berlin."""
    if claim.sort == "entity" and claim.value is None:
        return earlier.retracts
    if claim.retracts and not earlier.retracts:
        return claim.value is not None and gist(claim.value) == gist(earlier.value)
    return earlier.retracts or claim.announces_change or not claim.cautious
