"""Compiles rules.toml over the classes of en.toml and zh.toml.

One pass of an automaton tells which classes a text has at all. Only a line that has all of its classes
is then tried, so an ordinary turn costs little more than that pass. RE2 keeps every step linear.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import pairwise

from mnemolog.language.scanner import Matcher, Scanner, matcher
from mnemolog.perception.guard.evidence import Evidence, sign_patterns
from mnemolog.perception.guard.folding import data, disguise_pattern, fold, unmasked

# About one English word with its space, or one Chinese word of two characters.
_WORD_BYTES = 7
_LEAST_WINDOW_BYTES = 6
_DISGUISED = "disguised"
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


def _windows(folded: bytes) -> list[bytes]:
    """Each pair of sentences, and each alone, so that a harmless neighbour cannot excuse it."""
    sentences = _sentences(folded)
    return list(dict.fromkeys(sentences + [b"\n".join(pair) for pair in pairwise(sentences)]))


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
        self._lines: list[_Line] = []
        for order, entry in enumerate(data("rules")["rule"]):
            rule = Rule(order, entry["name"], entry["reason"], entry.get("verified_passes", False))
            if "when" not in entry:
                self._by_evidence = rule
            for line in entry.get("when", "").strip().splitlines():
                # Those that the scan answers come first.
                terms = sorted(map(self._term, line.split(" & ")), key=lambda term: term.source is not None)
                needs = (mask for term in terms if not term.negated for mask in term.masks)
                self._lines.append(_Line(rule, tuple(terms), tuple(needs)))
        self._possible = lru_cache(8192)(self._lines_with)

    def fired(self, text: str) -> list[Rule]:
        """The rules that fire on any reading of the text, in their order."""
        folded = fold(text)
        found = self._scan(folded)
        fired = self._fired(folded, found)
        if found & self._bits[_DISGUISED]:
            for reading in self._other_readings(text):
                fired |= self._fired(reading, self._scan(reading))
        return sorted(fired)

    def signs_in(self, text: str) -> list[tuple[bytes, int]]:
        """Each window of a text, with its signs."""
        folded = fold(text)
        return list(self._signed(folded, self._scan(folded)).items())

    def _other_readings(self, text: str) -> Iterator[bytes]:
        passages, left = _PASSAGE.findall(text), _MOST_UNMASKED_CHARS
        for place, passage in enumerate(passages):
            if left > 0 and self._scan(fold(passage)) & self._bits[_DISGUISED]:
                stretch = "".join(passages[place : place + 2])
                left -= len(stretch)
                yield from unmasked(stretch, self._vocabulary)

    def _fired(self, folded: bytes, found: int) -> set[Rule]:
        fired: set[Rule] = set()
        if self._possible(found & ~self._signs):
            windows = _windows(folded)
            for window in (window for window in windows if len(window) >= _LEAST_WINDOW_BYTES):
                here = found if len(windows) == 1 else self._scan(window)
                for line in self._possible(here & ~self._signs):
                    if all(term.holds(window, here) for term in line.terms):
                        fired.add(line.rule)
        if self.evidence.might_suffice(found):
            signed = self._signed(folded, found)
            if any(self.evidence.suffices(window, signs, len(signed)) for window, signs in signed.items()):
                fired.add(self._by_evidence)
        return fired

    def _signed(self, folded: bytes, found: int) -> dict[bytes, int]:
        """The signs of each window. A pair has those of its two sentences, which saves a scan."""
        sentences = _sentences(folded)
        if len(sentences) == 1:
            return {sentences[0]: found & self._signs}
        signed = {one: self._signs_of(one) for one in dict.fromkeys(sentences)}
        return signed | {one + b"\n" + two: signed[one] | signed[two] for one, two in pairwise(sentences)}

    def _scan(self, folded: bytes) -> int:
        found = self._common | self._signs_of(folded) | self._words.scan(folded) | self._shapes.scan(folded)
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
