"""When two values are the same, and which values are of one kind."""

import re
from typing import NamedTuple

from mnemolog.perception.lexicon import lexicon, shapes
from mnemolog.perception.sentences import language_of, plain

MAX_KEY_PART = 120
# Of these shapes any text may hold a value, so the shape alone says little about the topic.
MEASURES = frozenset({"day", "time", "money", "phone", "email", "id", "number"})

_TOKEN = re.compile(r"(?:(?<![\w-])-(?=\d))?[^\W_]+(?:[.:@/][^\W_]+)*[+#%]*|[$€£¥]")
_SEPARATOR = re.compile(r"(?<=[a-z])[-_ ](?=\d)|(?<=\d),(?=\d{3})|(?<=\d) (?=[ap]m\b)")
_PLURAL = re.compile(r"(?<=[a-z]{3})(?<![siu])(?<!ete)s\b")


class Shaped(NamedTuple):
    shape: str
    text: str
    start: int
    end: int


def slug(words: str) -> str:
    """As a part of a key."""
    return "-".join(_TOKEN.findall(words.casefold())).replace("/", ":")[:MAX_KEY_PART]


def gist(value: object) -> str:
    """Equal for two spellings of one value. Ids and numbers that differ stay different."""
    text = _SEPARATOR.sub("", plain(str(value)).casefold())
    bare = _PLURAL.sub("", lexicon(language_of(text))["padding"].sub("", text))
    return slug(bare) or slug(text) or text[:MAX_KEY_PART]


def shapes_in(text: str) -> list[Shaped]:
    """In order, and never overlapping."""
    known, found = shapes(), []
    for rank, (name, pattern) in enumerate(known.likely(text)):
        for one in pattern.finditer(text):
            shape = "model" if name == "id" and known.not_an_id.fullmatch(one[0]) else name
            found.append((one.start(), rank, Shaped(shape, one[0], *one.span())))
    kept: list[Shaped] = []
    for start, _, value in sorted(found):
        if not kept or start >= kept[-1].end:
            kept.append(value)
    return kept


def class_of(value: str) -> str | None:
    """The class of things that exclude each other, such as `seat`, if the value is one of them."""
    return next((one.shape for one in shapes_in(value) if one.shape not in MEASURES), None)
