"""Extractive overviews: which memories speak for a group, and how they are quoted."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from mnemolog.language.terms import terms
from mnemolog.schemas.record import Record

LINE_CHARS = 200
_ELLIPSIS = "…"
_MOST_CANDIDATES = 300


class Line(NamedTuple):
    memory_id: str
    text: str


class Candidate(NamedTuple):
    terms: frozenset[str]
    weight: float


def quote(record: Record) -> Line:
    text = " ".join(record.text.split())
    if len(text) > LINE_CHARS:
        text = text[: LINE_CHARS - 1].rstrip() + _ELLIPSIS
    who = record.speaker or (record.role if record.role != "user" else None)
    return Line(record.id, f"{who}: {text}" if who and record.fact is None else text)


def worded(name: str, lines: Sequence[Line]) -> str:
    return "\n".join((f"Overview of {name}:", *(f"- {line.text}" for line in lines)))


def candidate(record: Record, *, is_lasting: bool) -> Candidate:
    """What is in the profile counts double, and a question or an assistant's reply half."""
    weight = record.full_importance * (2 if is_lasting else 1)
    if record.text.rstrip().endswith(("?", "？")) or record.role in ("assistant", "tool"):
        weight /= 2
    return Candidate(frozenset(terms(record.text[:LINE_CHARS])), weight)


def rarity(candidates: Sequence[Candidate]) -> dict[str, float]:
    counts = Counter(term for each in candidates for term in each.terms)
    return {term: math.log(1 + len(candidates) / count) for term, count in counts.items()}


def choose(candidates: Sequence[Candidate], count: int, rare: Mapping[str, float]) -> list[int]:
    """The places, in order, of the texts that best cover what the group keeps saying and others do not."""
    often = Counter(term for each in candidates for term in each.terms)
    value = {term: math.sqrt(times) * rare.get(term, 1.0) for term, times in often.items()}

    def gain(place: int) -> float:
        found, weight = candidates[place]
        return weight * math.fsum(value[term] for term in found) / math.sqrt(len(found) + 4)

    left = sorted(range(len(candidates)), key=gain, reverse=True)[:_MOST_CANDIDATES]
    chosen: list[int] = []
    while left and len(chosen) < count and gain(best := max(left, key=gain)) > 0:
        chosen.append(best)
        left.remove(best)
        value.update(dict.fromkeys(candidates[best].terms, 0.0))
    return sorted(chosen)


def lines_of(overview: Record) -> list[Line]:
    return [Line(each["memory_id"], each["text"]) for each in overview.value["lines"]]


def with_lines(record: Record, value: dict[str, Any], lines: Sequence[Line]) -> Record:
    ids = tuple(line.memory_id for line in lines)
    return replace(
        record,
        text=worded(value["name"], lines),
        value=value | {"lines": [line._asdict() for line in lines]},
        origins=ids,
        links=ids,
    )
