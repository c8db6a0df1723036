"""Whom a clause is about."""

import re
from typing import NamedTuple

from mnemolog.perception.lexicon import Lexicon
from mnemolog.perception.perceived import SOMEONE
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.rules.values import slug
from mnemolog.schemas.event import Event

USER = "user"
MENTION_CHARS = 240


class Person(NamedTuple):
    key: str  # the first part of the keys of their facts
    label: str
    one_of_many: bool = False  # "my friend": the next "my friend" may be another


class Voice(NamedTuple):
    """Who "I" and "you" are. An assistant's "I" is nobody to remember, and its "you" is the user."""

    me: Person | None
    you: Person | None


def voice_of(event: Event, lexicon: Lexicon) -> Voice:
    if event.speaker is not None:
        own = event.speaker.casefold() == (event.user_id or "").casefold()
        return Voice(Person(USER if own else slug(event.speaker) or "-", event.speaker), None)
    user = Person(USER, lexicon.templates["user"])
    return Voice(user, None) if event.role in (None, "user") else Voice(None, user)


def named_by(found: re.Match[str], passage: Passage, voice: Voice, at: int) -> Person | None:
    """The person in a match of the `person` pattern, which stands near `at`."""
    lexicon = passage.lexicon
    if said := found["self"]:
        if said.casefold().endswith(("user", "customer", "用户")):
            return Person(USER, lexicon.templates["user"])
        return voice.me
    if found["you"]:
        return voice.you
    if found["pronoun"]:
        return last_other(passage, voice, at)
    if name := found["name"]:
        return Person(slug(name), name.strip())
    owner = voice.you if (found["of"] or "").casefold() in ("your", "你", "您") else voice.me
    return None if owner is None else relative_of(owner, found["relation"], found["called"], lexicon)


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
    if not mentions:
        return default
    start, found = mentions[-1]
    return None if found["thing"] else named_by(found, passage, voice, start)


def last_other(passage: Passage, voice: Voice, at: int) -> Person | None:
    """Who "he" or "she" is."""
    for start, found in reversed(_mentions(passage, at)):
        if found["relation"] or found["name"]:
            return named_by(found, passage, voice, start)
    return Person(SOMEONE, SOMEONE)


def _mentions(passage: Passage, at: int) -> list[tuple[int, re.Match[str]]]:
    start = max(at - MENTION_CHARS, 0)
    return [(start + one.start(), one) for one in passage.lexicon["mention"].finditer(passage.text[start:at])]
