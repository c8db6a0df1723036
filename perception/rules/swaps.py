"""Which value of an earlier text a new value takes the place of."""

import re
from difflib import SequenceMatcher

from mnemolog.perception.lexicon import Lexicon
from mnemolog.perception.perceived import Revision
from mnemolog.perception.rules.said import Said
from mnemolog.perception.rules.values import MEASURES, Shaped, gist, shapes_in

Swaps = tuple[tuple[str, str], ...]  # each old value, with its new one

CLEAR_LEAD = 0.15  # in likeness, of one candidate over the next
MAX_VALUES = 12
_NUMBER = re.compile(r"\d+(?:[,.]\d+)*")
_WORD = re.compile(r"[a-z]+|[^\x00-\x7f]")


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
        if value.shape == "number" and revision.cue != "firm" and (unit := new.unit_of(value)):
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
