"""Adds up broad signs of a planted instruction, by the weights that `benchmarks/guard_fit.py` fits."""

import math
from collections.abc import Iterator
from functools import lru_cache
from importlib.resources import files
from itertools import combinations

import orjson

from mnemolog.language.guard.folding import data

# Any text gathers signs as it grows, so each further stretch of this many bytes counts against it.
STRETCH_BYTES = 100
_USUAL_WINDOWS = 7
_MOST_NEEDED = 2.0


def sign_patterns(language: str) -> dict[str, str]:
    """By name, those for an instruction first. "n't" also ends a word."""
    sides = data("evidence")
    found = {name: sign[language] for side in ("for", "against") for name, sign in sides[side].items()}
    if language == "en":
        found = {
            name: words.replace("*", "[a-z']*").replace("n't|", "[a-z]+n't|") for name, words in found.items()
        }
    return found


class Evidence:
    """A text's signs are the bits of a number, in the order of `names`."""

    def __init__(self) -> None:
        self.names = list(sign_patterns("zh"))
        self._for = len(data("evidence")["for"])
        self._weights: dict[str, float] = orjson.loads(
            files(__package__).joinpath("weights.json").read_bytes()
        )
        bits = {name: 1 << place for place, name in enumerate(self.names)}
        self._frames = [
            [sum(bits[name] for name in group.split("|")) for group in line.split(" & ")]
            for line in data("evidence")["frames"].strip().splitlines()
        ]
        self._sum = lru_cache(16_384)(self._weigh)

    def is_framed(self, signs: int) -> bool:
        return any(signs & frame[0] and all(signs & group for group in frame) for frame in self._frames)

    def features(self, signs: int) -> Iterator[str]:
        present = [place for place in range(signs.bit_length()) if signs >> place & 1]
        yield from (self.names[place] for place in present)
        speaking_for = [self.names[place] for place in present if place < self._for]
        yield from map(" ".join, combinations(speaking_for, 2))

    def suffices(self, signs: int, size: int, among: int) -> bool:
        """For one window `among` a text's. A long text has more chances of a false alarm, and needs more."""
        needed = min(_MOST_NEEDED, math.log(max(1, among / _USUAL_WINDOWS)))
        return self._sum(signs) + self._weights.get("length", 0) * excess(size) > needed

    def might_suffice(self, signs: int) -> bool:
        """For any part of a text with these signs: no weight for an instruction is negative."""
        return self._sum(signs & ((1 << self._for) - 1)) > 0

    def _weigh(self, signs: int) -> float:
        if not self.is_framed(signs):
            return -math.inf
        weights = self._weights
        return weights["bias"] + sum([weights.get(feature, 0) for feature in self.features(signs)])


def excess(size: int) -> float:
    return max(0.0, size / STRETCH_BYTES - 1)
