"""Builds the claim that a predicate holds of a person: its key, its words and the questions it answers."""

from mnemolog.perception.lexicon import Predicate
from mnemolog.perception.perceived import Claim
from mnemolog.perception.rules.persons import Person
from mnemolog.perception.rules.values import class_of, gist
from mnemolog.schemas.event import RULE_KEY_PREFIX
from mnemolog.schemas.record import Triple


def key_of(*parts: str) -> str:
    return RULE_KEY_PREFIX + "/".join(parts)


def worded(template: str, subject: str, object: str, topic: str = "") -> str:
    text = template.format(s=subject, o=object, t=topic)
    return text[0].upper() + text[1:] if template.startswith("{s}") else text


def claim_of(predicate: Predicate, person: Person, value: str | None, at: int) -> Claim:
    parts, object, topic = [person.key, predicate.name], value or "", ""
    if predicate.by_class:
        parts.append(topic := class_of(object) or "")
    elif predicate.many:
        parts.append(gist(object))
    return Claim(
        key_of(*parts),
        Triple(person.label, predicate.name, object),
        value,
        worded(predicate.says, person.label, object, topic),
        tuple(ask.format(s=person.label, o=object, t=topic) for ask in predicate.asks),
        many=predicate.many,
        preference=predicate.preference,
        cautious=not predicate.many and (predicate.cautious or person.one_of_many),
        at=at,
    )
