"""Three small linear models that stand behind the rules. `benchmarks/perception_fit.py` fits them.

Weights are whole numbers, so a sum is the same in any order and a replay decides as ingest did.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from math import exp
from struct import Struct
from typing import Literal, get_args

from mnemolog.schemas.fields import EventType

LABELS: tuple[EventType, ...] = get_args(EventType)
AMENDING = (LABELS.index("state_change"), LABELS.index("correction"))
UNIT = 100  # a weight of this size adds 1 to a log-odds
WEIGHTS_FILE = "classifier.tsv"
_ZERO = 1 << 31

# `wording` and `setting` score the labels, by a turn's own words and then by what surrounds it. `target`
# scores whether an earlier turn is the one that a change or a correction is about.
Name = Literal["wording", "setting", "target"]


class Linear:
    """`weights` has a row for each sign, with a weight for each class. The sign "" is always present."""

    def __init__(self, weights: dict[str, tuple[int, ...]]) -> None:
        # A row is packed into one number, 32 bits to a class, so that one addition serves all classes.
        self._rows = {sign: _packed(row) for sign, row in weights.items()}
        self._lanes = Struct(f"<{len(weights[''])}I")
        self._start = _packed([_ZERO + one for one in weights[""]])

    def scores(self, signs: Iterable[str]) -> list[float]:
        total = sum(filter(None, map(self._rows.get, signs)), self._start)
        lanes = self._lanes.unpack(total.to_bytes(self._lanes.size, "little"))
        return [(lane - _ZERO) / UNIT for lane in lanes]


def _packed(row: Sequence[int]) -> int:
    return sum(weight << 32 * place for place, weight in enumerate(row))


@cache
def models() -> dict[Name, Linear]:
    found: dict[str, dict[str, tuple[int, ...]]] = {name: {} for name in get_args(Name)}
    path = files("mnemolog.perception.lexicon").joinpath(WEIGHTS_FILE)
    for line in path.read_text("utf-8").splitlines():
        if not line.startswith("#"):
            name, sign, weights = line.split("\t")
            found[name][sign] = tuple(map(int, weights.split()))
    return {name: Linear(found[name]) for name in get_args(Name)}


def chances(scores: Sequence[float]) -> list[float]:
    top = max(scores)
    odds = [exp(score - top) for score in scores]
    total = sum(odds)
    return [one / total for one in odds]


def amending(chance: Sequence[float]) -> float:
    """The chance of a change or a correction, from that of each label."""
    return chance[AMENDING[0]] + chance[AMENDING[1]]
