"""Replaces secrets with a note of their kind."""

import re
from collections import Counter
from collections.abc import Collection, Container
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import orjson
import re2

from mnemolog.perception.guard.folding import data
from mnemolog.schemas.event import Event

_CARD_ISSUERS = re.compile(r"4|5[0-8]|2[2-7]|3[04-9]|6")
_CARD_FIELD = re.compile(r"card|\b(pan|cc)\b|\bnumber$|卡")
_LOOK_BACK = 32
_LONGEST_NAME = 100
_WORD_BREAK = re.compile(r"[\s_-]+|(?<=[a-z0-9])(?=[A-Z])")

_STRING, _NUMBER = r'"(?:[^"\\\n]|\\.)*+"', r"-?\d++(?:\.\d++)?+(?:[eE][+-]?\d++)?+"
# A bracket right after a name is an index in code.
_JSON_RUN = re.compile(
    rf"(?<![\w\])])[\[{{](?:{_STRING}|{_NUMBER}|true|false|null|[\[\]{{}}:,\s])++", re.ASCII
)
_JSON_TOKEN = re.compile(rf"(?P<scalar>{_STRING}|{_NUMBER})(?P<colon>\s*+:)?|[\[\]{{}}]", re.ASCII)
_ANY_SPACED_NUMBER = re.compile(r"\d[\s-]+\d")


@dataclass(frozen=True, slots=True)
class _Kind:
    """An entry of secrets.toml, which explains the fields."""

    name: str
    finds: tuple[re.Pattern[str], ...]
    unless: re.Pattern[str]
    unless_after: re.Pattern[str]
    names: re.Pattern[str]
    unless_named: re.Pattern[str]


class _Secrets:
    def __init__(self) -> None:
        table = data("secrets")
        self.placeholder, self.describes = re.compile(table["placeholder"]), re.compile(table["describes"])
        self.kinds: list[_Kind] = []
        self.hints = re2.Set.SearchSet()
        for name, entry in table["kinds"].items():
            optional = ("unless", "unless_after", "names", "unless_named")
            patterns = {field: re.compile(entry.get(field, "(?!)")) for field in optional}
            self.kinds.append(_Kind(name, tuple(map(re.compile, entry["finds"])), **patterns))
            self.hints.Add(entry["hint"].encode())
        self.hints.Compile()


_secrets = cache(_Secrets)


class Redactor:
    """Removes the `wanted` kinds of secret from one write, and notes which of them it found."""

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted, self._secrets = wanted, _secrets()
        self._removed: set[str] = set()

    @property
    def removed(self) -> tuple[str, ...]:
        return tuple(sorted(self._removed))

    def event(self, event: Event) -> Event:
        """The same object if it has no secret. Ids and keys are names, and stay."""
        kept = {
            "text": event.text and self.text(event.text),
            "value": self.json(event.value, event.key or ""),
            "metadata": self.json(event.metadata),
            "entities": self.json(event.entities),
        }
        return event.model_copy(update=kept) if self._removed else event

    def text(self, text: str, name: str = "") -> str:
        """JSON inside the text stays valid. `name` is that of the field which holds the text, as words."""
        pieces, done = list[str](), 0
        for run in _JSON_RUN.finditer(text) if "{" in text or "[" in text else ():
            end = run.start() + 1 + max(map(run[0].rfind, "]}"))
            # Digits in groups are no JSON, but may be a card in brackets.
            if end > run.start() and ('"' in run[0] or not _ANY_SPACED_NUMBER.search(run[0])):
                pieces += self._prose(text[done : run.start()], name), self._encoded(text[run.start() : end])
                done = end
        return "".join([*pieces, self._prose(text[done:], name)])

    def json(self, value: Any, name: str = "") -> Any:
        """`name` is the field or the key that holds the value. A number stays one, unless it is a secret."""
        if isinstance(value, dict):
            kept, notes = {}, Counter[str]()
            for field, item in value.items():
                shown = self.text(field)
                kept[field if shown == field else _numbered(shown, notes, value)] = self.json(item, field)
            return kept
        if isinstance(value, list):
            return [self.json(item, name) for item in value]
        if type(value) is not int and not isinstance(value, str):
            return value
        words, said = _words(name[-_LONGEST_NAME:]), str(value)
        if kind := self._named(words, said):
            return self._note(kind)
        # A long number in a field is most often an id or a time, so it is a card only by the field's name.
        if isinstance(value, int) and words and not _CARD_FIELD.search(words):
            return value
        redacted = self.text(said, words)
        return value if redacted == said else redacted

    def _named(self, name: str, value: str) -> _Kind | None:
        """The kind of secret that a field of this name holds, unless its value shows otherwise."""
        for kind in self._secrets.kinds if name else ():
            if kind.name in self._wanted and kind.names.search(name):
                harmless = self._secrets.describes.search(name) or kind.unless_named.fullmatch(value)
                return None if harmless or self._secrets.placeholder.fullmatch(value) else kind
        return None

    def _encoded(self, source: str) -> str:
        """Redacts JSON as it is written, a string or a number at a time, so that its layout stays."""
        names, notes = [""], Counter[str]()

        def replacement(token: re.Match[str]) -> str:
            if token["scalar"] is None:
                if token[0] in "[{":
                    names.append(names[-1])
                elif len(names) > 1:
                    names.pop()
                return token[0]
            try:
                value = orjson.loads(token["scalar"])
            except orjson.JSONDecodeError:
                return self._prose(token[0], "")
            if token["colon"] and isinstance(value, str):
                names[-1], kept = value, self.text(value)
                if kept != value:
                    kept = _numbered(kept, notes)
            else:
                kept = self.json(value, names[-1])
            return token[0] if kept == value else orjson.dumps(kept).decode() + (token["colon"] or "")

        return _JSON_TOKEN.sub(replacement, source)

    def _prose(self, text: str, name: str) -> str:
        for place in sorted(self._secrets.hints.Match(text.encode(errors="replace")) or ()):
            if (kind := self._secrets.kinds[place]).name in self._wanted:
                for pattern in kind.finds:
                    text = pattern.sub(partial(self._replacement, kind, name), text)
        return text

    def _replacement(self, kind: _Kind, name: str, found: re.Match[str]) -> str:
        text = found.string
        start, end = found.span("secret" if "secret" in found.re.groupindex else 0)
        # In a piece of cut JSON, a backslash at the end escapes the quote that follows.
        if text.startswith('"', end):
            end = start + len(text[start:end].rstrip("\\"))
        secret, before = text[start:end], text[max(0, start - _LOOK_BACK) : start] or name
        if self._secrets.placeholder.fullmatch(secret) or kind.unless.fullmatch(secret):
            return found[0]
        if kind.unless_after.search(before):
            return found[0]
        if kind.name != "card":
            return text[found.start() : start] + self._note(kind) + text[end : found.end()]
        digits = _card_digits(secret)
        return self._note(kind, f" ending {digits[-4:]}") if digits else secret

    def _note(self, kind: _Kind, detail: str = "") -> str:
        self._removed.add(kind.name)
        return f"[redacted {kind.name.replace('_', ' ')}{detail}]"


def redact(text: str, wanted: Collection[str]) -> str:
    """`wanted` are the policy's kinds of secret."""
    return Redactor(wanted).text(text)


def redact_json(value: Any, wanted: Collection[str]) -> Any:
    return Redactor(wanted).json(value)


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower()


def _numbered(note: str, used: Counter[str], taken: Container[str] = ()) -> str:
    """Two secrets may leave the same note, and both entries of a map must stay."""
    while True:
        used[note] += 1
        if (name := note if used[note] == 1 else f"{note} ({used[note]})") not in taken:
            return name


def _card_digits(said: str) -> str | None:
    """Sixteen digits in groups may have their security code right behind them."""
    digits = "".join(str(int(digit)) for digit in said if digit.isdecimal())
    with_code = len(digits) == 19 and not said.isdecimal()
    return next(filter(_is_card, (digits, digits[:16]) if with_code else (digits,)), None)


def _is_card(digits: str) -> bool:
    """Luhn's checksum, and a range that is issued."""
    doubled = (sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return _CARD_ISSUERS.match(digits) is not None and sum(doubled) % 10 == 0
