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


def claim_of(
    predicate: Predicate, person: Person, value: str | None, at: int, topic: str = "", *, denied: bool = False
) -> Claim:
    """With `denied`, the claim is of the opposite, under the same key."""
    parts, many, object = [person.key, predicate.name], predicate.many, value or ""
    if topic:
        parts.append(gist(topic))
    elif predicate.by_class:
        topic = class_of(object) or ""
        many = not topic
        parts.append(topic or gist(object))
    elif many:
        parts.append(gist(object))
    says, asks = (predicate.denies, predicate.denial_asks) if denied else (predicate.says, predicate.asks)
    return Claim(
        key_of(*parts),
        Triple(person.label, f"not {predicate.name}" if denied else predicate.name, object),
        value,
        worded(says or "", person.label, object, topic),
        tuple(ask.format(s=person.label, o=object, t=topic) for ask in asks),
        many=many,
        preference=predicate.preference,
        cautious=not many and (predicate.cautious or person.one_of_many),
        at=at,
    )
