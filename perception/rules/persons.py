"""Whom a clause is about, and the claim that a predicate holds of them: its key, words and questions."""

import re
from typing import NamedTuple

from mnemolog.perception.lexicon import Lexicon, Predicate, lexicon
from mnemolog.perception.perceived import SOMEONE, Claim
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.rules.values import class_of, gist, slug
from mnemolog.perception.sentences import language_of, plain
from mnemolog.schemas.event import RULE_KEY_PREFIX, Event
from mnemolog.schemas.record import Triple

USER = "user"
MENTION_CHARS = 240


class Person(NamedTuple):
    key: str  # the first part of the keys of their facts
    label: str
    one_of_many: bool = False  # "my friend": the next "my friend" may be another


class Voice(NamedTuple):
    """Who is speaking. An assistant's or a tool's "I" is nobody to remember."""

    me: Person | None
    measured: Person | None  # whose a reading is, if the text does not say
    user_id: str | None


def voice_of(event: Event, words: Lexicon) -> Voice:
    user = Person(USER, words.templates["user"])
    if not is_personal(event.role, event.speaker):
        return Voice(None, user if event.role == "tool" else None, event.user_id)
    if event.speaker is not None:
        user = Person(
            USER if is_user(event.speaker, event.user_id) else slug(event.speaker) or "-", event.speaker
        )
    return Voice(user, user, event.user_id)


def is_personal(role: str | None, speaker: str | None) -> bool:
    """Whether a turn is a person's. In a chat between two people, one may have the role `assistant`."""
    return role in (None, "user") or (role == "assistant" and speaker is not None)


def is_user(speaker: str | None, user_id: str | None) -> bool:
    return speaker is None or speaker.casefold() == (user_id or "").casefold()


def relation_in(text: str) -> str | None:
    """The relative, pet or acquaintance whom a text names first, such as `mother`."""
    words = lexicon(language_of(text))
    found = words["relation"].search(plain(text))
    return found and (words.canonical("aliases", found[0]) or found[0].lower())


def named_by(found: re.Match[str], passage: Passage, voice: Voice, at: int) -> Person | None:
    """The person in a match of the `person` pattern, which stands near `at`."""
    lexicon = passage.lexicon
    if said := found["self"]:
        if said.casefold().endswith(("user", "用户")):
            return Person(USER, lexicon.templates["user"])
        return voice.me
    if found["you"] or voice.me is None or (found["of"] or "").casefold() in ("your", "你", "您"):
        return None
    if found["pronoun"]:
        return last_other(passage, voice, at)
    if name := found["name"]:
        # Anyone else who is only named may be famous, invented, or another of that name.
        return Person(USER, name.strip()) if is_user(name.strip(), voice.user_id) else None
    return relative_of(voice.me, found["relation"], found["called"], lexicon)


def relative_of(owner: Person, relation: str, called: str | None, lexicon: Lexicon) -> Person:
    relation = lexicon["noun_padding"].sub("", relation)
    label = lexicon.templates["relative"].format(owner=owner.label, relation=relation)
    if called and not lexicon["one_of_a_kind"].fullmatch(relation):
        return Person(slug(called), f"{label} {called}")
    key = f"{owner.key}.{slug(lexicon.canonical('aliases', relation) or relation)}"
    return Person(key, label, lexicon["anyone"].fullmatch(relation) is not None)


def last_mentioned(passage: Passage, voice: Voice, at: int, default: Person | None) -> Person | None:
    """Whom a clause with no subject of its own goes on about. None if that is a thing."""
    mentions = _mentions(passage, at)
    if passage.has("newcomer", mentions[-1][0] if mentions else max(at - MENTION_CHARS, 0), at):
        return None
    if not mentions:
        return default
    start, found = mentions[-1]
    return None if found["thing"] else named_by(found, passage, voice, start)


def speaks_of_another(passage: Passage, at: int) -> bool:
    """Whether the last subject is neither the speaker nor a thing of theirs."""
    if passage.has("newcomer", max(at - MENTION_CHARS, 0), at):
        return True
    last = [found for _, found in _mentions(passage, at)[-1:]]
    return any(not one["self"] and (one["thing"] or "").lower() not in ("my", "our", "it") for one in last)


def last_other(passage: Passage, voice: Voice, at: int) -> Person | None:
    """Who "he" or "she" is."""
    for start, found in reversed(_mentions(passage, at)):
        if found["relation"] or found["name"]:
            return named_by(found, passage, voice, start)
    return voice.me and Person(SOMEONE, SOMEONE)


def _mentions(passage: Passage, at: int) -> list[tuple[int, re.Match[str]]]:
    start = max(at - MENTION_CHARS, 0)
    return [(start + one.start(), one) for one in passage.lexicon["mention"].finditer(passage.text[start:at])]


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
