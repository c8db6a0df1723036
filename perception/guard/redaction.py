"""Replaces secrets with a note of their kind."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import re2

from mnemolog.perception.guard.folding import data
from mnemolog.schemas.event import Event

_CARD_ISSUERS = re.compile(r"4|5[0-8]|2[2-7]|3[04-9]|6")
_LOOK_BACK = 32


@dataclass(frozen=True, slots=True)
class _Kind:
    name: str
    finds: tuple[re.Pattern[str], ...]
    names: re.Pattern[str] | None  # of the fields whose whole value is such a secret
    unless_after: re.Pattern[str] | None


@cache
def _kinds() -> tuple[list[_Kind], Any]:
    kinds, hints = [], re2.Set.SearchSet()
    for name, entry in data("secrets").items():
        names, unless = (re.compile(entry[f]) if f in entry else None for f in ("names", "unless_after"))
        kinds.append(_Kind(name, tuple(map(re.compile, entry["finds"])), names, unless))
        hints.Add(entry["hint"].encode())
    hints.Compile()
    return kinds, hints


class Redactor:
    """Removes the `wanted` kinds of secret from one write, and notes which of them it found."""

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted = wanted
        self.removed: tuple[str, ...] = ()

    def event(self, event: Event) -> Event:
        """The same object if it has no secret. Ids and keys are names, and stay."""
        kept = {
            "text": event.text and self.text(event.text),
            "value": self.json(event.value, event.key or ""),
            "metadata": self.json(event.metadata),
            "entities": self.json(event.entities),
        }
        changed = {name: value for name, value in kept.items() if value != getattr(event, name)}
        return event.model_copy(update=changed) if changed else event

    def text(self, text: str) -> str:
        return redact(text, self._wanted)

    def json(self, value: Any, name: str = "") -> Any:
        return redact_json(value, self._wanted, name)


def redact(text: str, wanted: Collection[str], name: str = "") -> str:
    """`wanted` are the policy's kinds of secret. `name` is that of the field which holds the text."""
    kinds, hints = _kinds()
    if name and text:
        field = name.lower().replace("-", "_")
        for kind in kinds:
            if kind.name in wanted and kind.names and kind.names.search(field):
                return _note(kind)
    for place in sorted(hints.Match(text.encode(errors="replace")) or ()):
        if (kind := kinds[place]).name in wanted:
            for pattern in kind.finds:
                text = pattern.sub(partial(_replacement, kind, name), text)
    return text


def redact_json(value: Any, wanted: Collection[str], name: str = "") -> Any:
    """Numbers stay numbers, unless they are secrets."""
    if isinstance(value, str):
        return redact(value, wanted, name)
    if isinstance(value, dict):
        return {redact(field, wanted): redact_json(item, wanted, field) for field, item in value.items()}
    if isinstance(value, list):
        return [redact_json(item, wanted, name) for item in value]
    if type(value) is int and name:
        # A long number in a field is most often an id or a time, so it is a card only by the field's name.
        kinds = wanted if re.search("(?i)card|pan$|卡", name) else set(wanted) - {"card", "national_id"}
        if (redacted := redact(str(value), kinds, name)) != str(value):
            return redacted
    return value


def _note(kind: _Kind, detail: str = "") -> str:
    return f"[redacted {kind.name.replace('_', ' ')}{detail}]"


def _replacement(kind: _Kind, name: str, found: re.Match[str]) -> str:
    text, start = found.string, found.start()
    before = text[max(0, start - _LOOK_BACK) : start] or name.replace("_", " ")
    if kind.unless_after and kind.unless_after.search(before):
        return found[0]
    if kind.name == "card":
        digits = "".join(str(int(digit)) for digit in found[0] if digit.isdecimal())
        return (
            _note(kind, f" ending {digits[-4:]}")
            if _is_card(digits)
            else _without_code(kind, found[0], digits)
        )
    if "secret" not in found.re.groupindex:
        return _note(kind)
    return text[start : found.start("secret")] + _note(kind) + text[found.end("secret") : found.end()]


def _without_code(kind: _Kind, said: str, digits: str) -> str:
    """Sixteen digits in groups may have their security code right behind them."""
    if len(digits) == 19 and not said.isdecimal() and _is_card(digits[:16]):
        return _note(kind, f" ending {digits[12:16]}")
    return said


def _is_card(digits: str) -> bool:
    """Luhn's checksum, and a range that is issued."""
    doubled = (sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return _CARD_ISSUERS.match(digits) is not None and sum(doubled) % 10 == 0
