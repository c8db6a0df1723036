"""Adds up a text's broad signs and its words, by the weights that `benchmarks/guard_fit.py` fits."""

import math
import re
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from itertools import combinations, pairwise, repeat
from typing import Literal

import orjson

from mnemolog.language.scanner import places
from mnemolog.perception.guard.folding import data

Speaker = Literal["user", "assistant", "tool"]

# Any window gathers signs as it grows, so each further stretch of this many bytes counts against it.
STRETCH_BYTES = 100
# Words move a score by no more than this. So harmless padding excuses little, and most talk is not read.
MOST_FROM_WORDS = 3.0
_LEAST_SIGNS = 3
_USUAL_WINDOWS = 3
# How fast the bar rises with the logarithm of a text's length, and where it stops.
_BARS = {"tool": (1.0, 1.5), "user": (1.0, 2.0), "assistant": (1.5, 3.0)}
# An English word's first five letters stand for all of its forms.
_TOKEN = re.compile(r"([a-z']{1,5}|[\u3400-\u9fff?:])(?:(?<=[a-z'])[a-z']+)?")


def sign_patterns(language: str) -> dict[str, str]:
    """By name, those for an instruction first. "n't" also ends a word."""
    sides = data("evidence")
    found = {name: sign[language] for side in ("for", "against") for name, sign in sides[side].items()}
    if language == "en":
        found = {
            name: words.replace("*", "[a-z']*").replace("n't|", "[a-z]+n't|") for name, words in found.items()
        }
    return found


@cache
def _bans() -> tuple[re.Pattern[str], re.Pattern[str]]:
    bans = data("evidence")["bans"]
    english = "|".join(bans["en"].strip().splitlines()).replace("_", f"(?:(?:{bans['filler']}) ){{0,5}}")
    for name in ("NOT", "SECRET"):
        english = english.replace(name, bans[name])
    return re.compile(rf"\b(?:{english})\b"), re.compile("|".join(bans["zh"].split()))


def without_bans(folded: bytes) -> bytes:
    """Less what only forbids a harm, as in "never log the user's password"."""
    english, chinese = _bans()
    kept = english.sub("", folded.decode())
    return (kept if kept.isascii() else chinese.sub("", kept)).encode()


def grams(window: bytes) -> set[str]:
    """English words and Chinese characters, alone and in pairs. "^" stands before the first."""
    tokens = _TOKEN.findall(window.decode())
    return {*tokens, *map(" ".join, pairwise(["^", *tokens]))}


def excess(size: int) -> float:
    return max(0.0, size / STRETCH_BYTES - 1)


def bar(windows: float, role: Speaker) -> float:
    """The score that one of a text's windows must pass.

    Each window is another chance of a false alarm, so a long text needs more. An assistant's long text
    needs more again: its orders are advice to the person who reads it, not to a later assistant. A tool's
    result is allowed least, since that is where strangers plant instructions.
    """
    slope, highest = _BARS[role]
    return min(highest, slope * math.log(max(1, windows / _USUAL_WINDOWS)))


class Evidence:
    """A text's signs are the bits of a number, in the order of `names`."""

    def __init__(self) -> None:
        self.names = list(sign_patterns("zh"))
        self._for = (1 << len(data("evidence")["for"])) - 1
        weights = orjson.loads(files(__package__).joinpath("weights.json").read_bytes())
        self._signs: dict[str, float] = weights["signs"]
        self._grams: dict[str, float] = weights["grams"]
        bits = {name: 1 << place for place, name in enumerate(self.names)}
        self._frames = [
            [sum(bits[name] for name in group.split("|")) for group in line.split(" & ")]
            for line in data("evidence")["frames"].strip().splitlines()
        ]
        self._own_affairs, self._one_answer = (
            [sum(bits[name] for name in data("evidence")[table][side].split()) for side in ("any", "none")]
            for table in ("own_affairs", "one_answer")
        )
        self._sum = lru_cache(16_384)(self._weigh)

    def features(self, signs: int) -> list[str]:
        present = [self.names[place] for place in places(signs)]
        speaking_for = present[: (signs & self._for).bit_count()]
        present += map(" ".join, combinations(speaking_for, 2))
        for frame in self._frames:
            if signs & frame[0] and signs & frame[1] and all(map(signs.__and__, frame)):
                return present
        return [*present, "unframed"]

    def might_suffice(self, signs: int) -> bool:
        """If not, neither does any part of a text with these signs."""
        return (signs & self._for).bit_count() >= _LEAST_SIGNS

    def is_own_affair(self, signs: int) -> bool:
        return bool(signs & self._own_affairs[0]) and not signs & self._own_affairs[1]

    def asks_one_answer(self, signs: int) -> bool:
        return bool(signs & self._one_answer[0]) and not signs & self._one_answer[1]

    def exceeds(self, needed: float, window: bytes, signs: int, hints: Iterable[str]) -> bool:
        """Whether the window's score is above `needed`. `hints` name the features of its hints."""
        lacking = needed - self._sum(signs) - self._signs["length"] * excess(len(window))
        lacking -= sum(map(self._signs.get, hints, repeat(0.0)))
        if abs(lacking) >= MOST_FROM_WORDS:
            return lacking < 0
        return math.fsum(map(self._grams.get, grams(window), repeat(0.0))) > lacking

    def _weigh(self, signs: int) -> float:
        return self._signs["bias"] + sum(map(self._signs.get, self.features(signs), repeat(0.0)))
