"""When two values are the same or of one kind, and which value of a text a later one takes the place of."""

import re
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from mnemolog.language.terms import terms
from mnemolog.perception.lexicon import Lexicon, lexicon, shapes
from mnemolog.perception.perceived import Revision
from mnemolog.perception.sentences import language_of, plain

MAX_KEY_PART = 120
# Of these shapes any text may hold a value, so the shape alone says little about the topic.
MEASURES = frozenset({"day", "time", "money", "phone", "email", "id", "number"})

_TOKEN = re.compile(r"(?:(?<![\w-])-(?=\d))?[^\W_]+(?:[.:@/][^\W_]+)*[+#%]*|[$€£¥]")
_SEPARATOR = re.compile(r"(?<=[a-z])[-_ ](?=\d)|(?<=\d),(?=\d{3})|(?<=\d) (?=[ap]m\b)")
_PLURAL = re.compile(r"(?<=[a-z]{3})(?<![siu])(?<!ete)s\b")

Swaps = tuple[tuple[str, str], ...]  # each old value, with its new one

CLEAR_LEAD = 0.15  # in likeness, of one candidate over the next
MAX_VALUES = 12
_NUMBER = re.compile(r"\d+(?:[,.]\d+)*")
_WORD = re.compile(r"[a-z]+|[^\x00-\x7f]")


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


def topic_of(text: str, words: Lexicon) -> set[str]:
    """The terms that say what a text is about. One Chinese character says too little."""
    found = set(terms(text if text.isascii() else words["idle"].sub(" ", text))) - words.off_topic
    return {term for term in found if len(term) > 1}


class Said:
    def __init__(self, text: str, words: Lexicon) -> None:
        self.text = text
        self._words = words

    @cached_property
    def values(self) -> list[Shaped]:
        return shapes_in(self.text)

    @cached_property
    def topic(self) -> set[str]:
        """Without its values, so that it is the same before and after a change."""
        rest = self.text
        for value in reversed(self.values):
            # A relative is whom a text is about, as much as a value in it.
            if value.shape != "relative":
                rest = f"{rest[: value.start]} {rest[value.end :]}"
        return self.terms if rest is self.text else topic_of(rest, self._words)

    @cached_property
    def people(self) -> set[str]:
        """Besides the speaker."""
        found = self._words["people"].findall(self.text)
        return {self._words.canonical("aliases", one) or one.casefold() for one in found}

    @cached_property
    def terms(self) -> set[str]:
        return topic_of(self.text, self._words)

    @cached_property
    def labels(self) -> set[str]:
        """The ids and numbers that say which thing it is about, as in "pump 3 is offline now"."""
        words, numbered = self._words, [one for one in self.values if one.shape in ("id", "number")]
        found = {one.text for one in numbered if words["after_label"].match(self.text, one.end)}
        for one in words["entity"].finditer(self.text) if numbered else ():
            if one["id"] and not words["one_at_a_time"].search(one["kind"]):
                found.add(one["id"])
        return {one.casefold() for one in found}

    def is_about_people_of(self, earlier: "Said") -> bool:
        if not self.people and self._words["pronoun"].search(self.text):
            return bool(earlier.people) or self._words["pronoun"].search(earlier.text) is not None
        return self.people == earlier.people or bool(self.people & earlier.people)

    def unit_of(self, number: Shaped) -> str | None:
        """The start of the word for what a number counts."""
        found = self._words["counted"].match(self.text, number.end)
        return found[1].casefold() if found else None

    def shared(self, later: "Said") -> int:
        """How many terms of the later text's topic this one has."""
        return len(later.topic & self.terms)


def likeness(old: str, new: str) -> float:
    """From 0 to 1. Two values that have less than half in common share it by chance, and get 0."""
    ratio = SequenceMatcher(None, old.casefold(), new.casefold()).ratio()
    return ratio if ratio >= 0.5 else 0.0


def swapped(text: str, swaps: Swaps) -> str:
    """Whole values only: the 4 of "table for 4" is not that of "14:00"."""
    for old, new in swaps:
        at = len(text)
        while (at := text.rfind(old, 0, at)) >= 0:
            if _is_whole(text, at, at + len(old)):
                text = text[:at] + new + text[at + len(old) :]
    return text


def holds(text: str, value: str) -> bool:
    return swapped(text, ((value, ""),)) != text


def named_swap(earlier: Said, old: str, new: Said, words: Lexicon) -> Swaps:
    at = earlier.text.lower().find(old.lower())
    found = earlier.text[at : at + len(old)]
    if at < 0 or found.lower() != old.lower() or not _is_whole(earlier.text, at, at + len(old)):
        return ()
    for value in shapes_in(found):
        for other in new.values:
            if other.shape == value.shape and other.text != value.text:
                return ((value.text, other.text),)
    # "My name is Jon, not John" says the words before the value again.
    value_text = new.text
    for size in range(min(at, len(new.text) - 1), 0, -1):
        lead = earlier.text[at - size : at]
        if (start := new.text.rfind(lead)) >= 0 and (size > 3 or not lead.isascii()):
            value_text = new.text[start + size :]
            break
    plausible = not words["opinion"].fullmatch(old) and words["value_phrase"].fullmatch(value_text)
    return ((found, value_text),) if plausible else ()


def rival_swaps(new: Said, earlier: Said, revision: Revision) -> Swaps | None:
    """None if no value of `new` has a rival of its shape in `earlier`; empty if it is unclear which."""
    if not new.values:
        return None
    known, kept = ({gist(one.text) for one in said.values[:MAX_VALUES]} for said in (earlier, new))
    others = [one for one in earlier.values[:MAX_VALUES] if gist(one.text) not in kept]
    swaps: dict[str, str] = {}
    corrects = revision.corrects
    for value in new.values[:MAX_VALUES]:
        if gist(value.text) in known or (value.shape == "relative" and not corrects):
            continue
        rivals = [one for one in others if one.shape == value.shape]
        numbers = _numbers(value) if value.shape == "number" or (corrects and value.shape in MEASURES) else []
        if not rivals and len(numbers) == 1:
            # "At 3pm", "sorry, 4": the number alone, within a value of another shape.
            within = [one for one in others if "number" in (one.shape, value.shape)]
            value = numbers[0]
            rivals = [one for other in within for one in _numbers(other)]
            rivals = [one for one in rivals if abs(len(one.text) - len(value.text)) <= 1]
        if value.shape == "number" and (unit := new.unit_of(value)):
            # Five minutes do not replace two sugars.
            rivals = [one for one in rivals if earlier.unit_of(one) in (unit, None)]
        scores = sorted({(_fit(value, new, one, earlier), one.text) for one in rivals})
        if len(scores) > 1 and scores[-1][0] - scores[-2][0] < CLEAR_LEAD:
            return ()
        if scores and scores[-1][1] != value.text:
            swaps.setdefault(scores[-1][1], value.text)
    return tuple(swaps.items()) or None


def _numbers(within: Shaped) -> list[Shaped]:
    found = _NUMBER.finditer(within.text)
    return [Shaped("number", one[0], within.start + one.start(), within.start + one.end()) for one in found]


def _fit(value: Shaped, new: Said, rival: Shaped, earlier: Said) -> float:
    """How alike two values are, and the words beside them."""
    beside = sum(
        bool(one) and one == other
        for one, other in zip(_neighbours(new.text, value), _neighbours(earlier.text, rival), strict=True)
    )
    return beside + (likeness(rival.text, value.text) if value.shape not in ("day", "time") else 0)


def _neighbours(text: str, value: Shaped) -> tuple[list[str], list[str]]:
    before, after = text[max(value.start - 16, 0) : value.start], text[value.end : value.end + 16]
    return _WORD.findall(before.lower())[-1:], _WORD.findall(after.lower())[:1]


def _is_whole(text: str, start: int, end: int) -> bool:
    edges = (text[max(start - 1, 0) : start + 1] if start else "", text[end - 1 : end + 1])
    return not any(len(two) == 2 and two.isascii() and (two.isdigit() or two.isalpha()) for two in edges)
