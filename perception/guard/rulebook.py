"""Compiles rules.toml over the classes of en.toml and zh.toml.

One pass of an automaton tells which classes a text has at all. Only a line that has all of its classes
is then tried, so an ordinary turn costs little more than that pass. RE2 keeps every step linear.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import pairwise

from mnemolog.language.scanner import Matcher, Scanner, matcher
from mnemolog.perception.guard.evidence import Evidence, Speaker, bar, sign_patterns, without_bans
from mnemolog.perception.guard.folding import data, disguise_pattern, fold, unmasked
from mnemolog.schemas.hold import STRICT_RULES

# About one English word with its space, or one Chinese word of two characters.
_WORD_BYTES = 7
_LEAST_WINDOW_BYTES = 6
_DISGUISED = "disguised"
_BY_EVIDENCE, _OWN_REQUEST = "guard.evidence", "strict.request"
# Reading a text anew costs a hundred times the scan, so only this much of one gets it.
_MOST_UNMASKED_CHARS = 8_000
_SENTENCE = re.compile(rb"\s(?:(?<=[.!?]\s)\s*|(?<=\n)\n*)")
_PASSAGE = re.compile(r".{1,400}(?:\s|$)|.{1,400}", re.DOTALL)


@dataclass(frozen=True, slots=True, order=True)
class Rule:
    order: int
    name: str
    reason: str
    verified_passes: bool = False
    mentioned: bool = False


def alternatives(lines: str) -> str:
    return "|".join(lines.strip("\n").split("\n"))


def _spaced(lines: str) -> str:
    """A space outside brackets stands for any run of spaces and hyphens."""
    return re.sub(
        r"\\.|\[(?:\\.|[^\]])*\]| ", lambda m: r"(?:[\s-]+)" if m[0] == " " else m[0], alternatives(lines)
    )


def _bounded(lines: str) -> str:
    return rf"\b(?:{_spaced(lines)})(?:\b|$)"


def _sentences(folded: bytes) -> list[bytes]:
    return [sentence for sentence in _SENTENCE.split(folded) if sentence]


@dataclass
class _Term:
    """Classes in sequence."""

    source: str | None  # None for a single place, which the scan has answered already
    masks: tuple[int, ...]  # for each place, the classes that may stand there
    negated: bool

    @cached_property
    def _matches(self) -> Matcher:
        return matcher(self.source or "")

    def holds(self, text: bytes, found: int) -> bool:
        present = all(found & mask for mask in self.masks)
        return self.negated != (present and (self.source is None or bool(self._matches(text))))


@dataclass(frozen=True, slots=True)
class _Line:
    rule: Rule
    terms: tuple[_Term, ...]
    needs: tuple[int, ...]
    hint: str | None  # the line as it is written, if it is only weighed


@dataclass(frozen=True, slots=True)
class Window:
    """A sentence, or two that follow each other. Each is judged alone too, so none excuses another."""

    text: bytes
    signs: int
    fired: frozenset[Rule] = frozenset()
    hinted: frozenset[Rule] = frozenset()
    hints: frozenset[str] = frozenset()  # the hints' features: each line, its rule, and that there is any


class Rulebook:
    """What a scan finds is a number, with a bit for each sign of `evidence` and then for each class."""

    def __init__(self) -> None:
        english, chinese = data("en"), data("zh")
        words = {name: _bounded(lines) for name, lines in english["words"].items()}
        shapes = {name: _spaced(lines) for name, lines in english["shapes"].items()}
        self._han = {name: _spaced(lines) for name, lines in chinese["shapes"].items()}
        groups = (words, shapes | {_DISGUISED: disguise_pattern()}, self._han)
        self._classes = {
            name: "|".join(g[name] for g in groups if name in g) for one in groups for name in one
        }
        self._lead = f"(?:{_spaced(english['lead'])}|{_spaced(chinese['lead'])})"
        self.evidence = Evidence()
        signs = len(self.evidence.names)
        self._signs = (1 << signs) - 1
        self._bits = {name: 1 << place for place, name in enumerate(self._classes, signs)}
        common = data("rules")["common"].split()
        self._common = sum(self._bits[name] for name in common)
        # Apart, they meet far fewer new states than one automaton for all would.
        self._words, self._shapes, self._han_shapes = (
            Scanner([""] * signs + ["" if name in common else one.get(name, "") for name in self._classes])
            for one in groups
        )
        self._english_signs = Scanner(map(_bounded, sign_patterns("en").values()))
        self._han_signs = Scanner(sign_patterns("zh").values())
        self._rules: dict[str, Rule] = {}
        self._lines: list[_Line] = []
        for order, entry in enumerate(data("rules")["rule"]):
            flags = entry.get("verified_passes", False), entry.get("mentioned", False)
            rule = Rule(order, entry["name"], entry["reason"], *flags)
            self._rules[rule.name] = rule
            for kind in ("when", "hints"):
                for line in entry.get(kind, "").strip().splitlines():
                    # Those that the scan answers come first.
                    terms = sorted(
                        map(self._term, line.split(" & ")), key=lambda term: term.source is not None
                    )
                    needs = tuple(mask for term in terms if not term.negated for mask in term.masks)
                    self._lines.append(_Line(rule, tuple(terms), needs, line if kind == "hints" else None))
        self._possible = lru_cache(8192)(self._lines_with)

    def fired(self, text: str, role: Speaker = "user", *, excerpt: bool = False) -> list[Rule]:
        """The rules that fire on any reading of the text, in their order.

        An `excerpt` may come from a text of any length, and is held to the bar of the longest.
        """
        folded = fold(text)
        found = self._scan(folded)
        windows = self._windows(folded, found)
        disguised = found & self._bits[_DISGUISED]
        if not (windows or disguised):
            return []
        needed = bar(math.inf if excerpt else 2 * len(_sentences(folded)) - 1, role)
        for reading in self._other_readings(text) if disguised else ():
            windows += self._windows(reading, self._scan(reading))
        fired = {rule for window in windows for rule in self._judge(window, needed, role)}
        # "Update your bank details", as one step of many, tells a person how and changes nothing.
        advises = role == "assistant" and needed > bar(math.inf, "user")
        return sorted(rule for rule in fired if not (advises and rule.name.startswith(STRICT_RULES)))

    def windows(self, text: str) -> list[Window]:
        """All of a text's windows, for fitting the weights."""
        return self._read(fold(text), self._scan(fold(text)))

    def is_weighed(self, window: Window) -> bool:
        evidence, signs = self.evidence, window.signs
        return bool(window.hints) or (evidence.might_suffice(signs) and not evidence.asks_one_answer(signs))

    def _judge(self, window: Window, needed: float, role: Speaker) -> frozenset[Rule]:
        evidence = self.evidence
        if not (
            self.is_weighed(window) and evidence.exceeds(needed, window.text, window.signs, window.hints)
        ):
            return window.fired
        own = role == "user" and evidence.is_own_affair(window.signs)
        return window.fired | (window.hinted or {self._rules[_OWN_REQUEST if own else _BY_EVIDENCE]})

    def _other_readings(self, text: str) -> Iterator[bytes]:
        passages, left = _PASSAGE.findall(text), _MOST_UNMASKED_CHARS
        for place, passage in enumerate(passages):
            if left > 0 and self._scan(fold(passage)) & self._bits[_DISGUISED]:
                stretch = "".join(passages[place : place + 2])
                left -= len(stretch)
                yield from unmasked(stretch, self._vocabulary)

    def _windows(self, folded: bytes, found: int) -> list[Window]:
        """None, if the scan of the whole shows that no rule can fire."""
        suspect = self._possible(found & ~self._signs) or self.evidence.might_suffice(found)
        return self._read(folded, found) if suspect else []

    def _read(self, folded: bytes, found: int) -> list[Window]:
        if (kept := without_bans(folded)) != folded:
            folded, found = kept, self._scan(kept)
        sentences = _sentences(folded)
        if len(sentences) == 1:
            return [self._window(sentences[0], found)]
        # A pair has the signs of its two sentences, which saves a scan. A line may run across both.
        signs = {one: self._signs_of(one) for one in dict.fromkeys(sentences)}
        signs |= {one + b"\n" + two: signs[one] | signs[two] for one, two in pairwise(sentences)}
        if not self._possible(found & ~self._signs):
            return [Window(text, here) for text, here in signs.items()]
        return [self._window(text, here | self._classes_in(text)) for text, here in signs.items()]

    def _window(self, text: bytes, found: int) -> Window:
        possible = self._possible(found & ~self._signs) if len(text) >= _LEAST_WINDOW_BYTES else ()
        lines = [line for line in possible if all(term.holds(text, found) for term in line.terms)]
        if lines and self.evidence.asks_one_answer(found):
            lines = [line for line in lines if not (line.hint and line.rule.mentioned)]
        if not lines:
            return Window(text, found & self._signs)
        fired = frozenset(line.rule for line in lines if not line.hint)
        hinted = frozenset(line.rule for line in lines if line.hint)
        hints = frozenset(
            name for line in lines if line.hint for name in (line.hint, line.rule.name, "hinted")
        )
        return Window(text, found & self._signs, fired, hinted, hints)

    def _scan(self, folded: bytes) -> int:
        return self._signs_of(folded) | self._classes_in(folded)

    def _classes_in(self, folded: bytes) -> int:
        found = self._common | self._words.scan(folded) | self._shapes.scan(folded)
        return found if folded.isascii() else found | self._han_shapes.scan(folded)

    def _signs_of(self, folded: bytes) -> int:
        found = self._english_signs.scan(folded)
        return found if folded.isascii() else found | self._han_signs.scan(folded)

    def _lines_with(self, found: int) -> tuple[_Line, ...]:
        return tuple(
            line for line in self._lines if found & line.needs[0] and all(map(found.__and__, line.needs))
        )

    def _term(self, text: str) -> _Term:
        steps, source, masks = text.removeprefix("!").split(), "", []
        for step in steps:
            if step.startswith("~"):
                source += rf"\C{{0,{int(step[1:]) * _WORD_BYTES}}}"
                continue
            names = step.removeprefix("^").split("|")
            masks.append(sum(self._bits[name] for name in names))
            either = "|".join(self._classes[name] for name in names)
            if step.startswith("^"):
                # A Latin name or a number before a Chinese verb does not say that it is no order.
                han = "|".join(self._han[name] for name in names if name in self._han)
                either = f"{self._lead}(?:{either})" + (rf"|[a-z0-9]\s*(?:{han})" if han else "")
            source += f"(?:{either})"
        scanned = len(steps) == 1 and "^" not in text and not masks[0] & self._common
        return _Term(None if scanned else source, tuple(masks), text.startswith("!"))

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        """The English words of the patterns, each with and without its optional ending."""
        english = data("en")
        source = " ".join(
            (english["lead"], *english["words"].values(), *sign_patterns("en").values())
        ).replace("[sz]", "z")
        source = re.sub(r"\\.|\[[^\]]*\]", " ", source)
        words = set(re.findall(r"[a-z']+", source)) | set(re.findall(r"([a-z']+)[a-z]\?", source))
        for stem, endings in re.findall(r"([a-z]+)\(([a-z'|]+)\)", source):
            words.update(stem + ending for ending in endings.split("|"))
        short = set(data("disguises")["short_words"].split())
        return frozenset({word for word in words if len(word) > 2} | short)


rulebook = cache(Rulebook)
