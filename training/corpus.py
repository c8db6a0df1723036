"""Joins the labels to the public sets' text, and splits them by dialogue. Needs no PyTorch."""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

LABELS = Path(__file__).parent / "labels"

Part = Literal["train", "tune", "test"]

# Each labelled set's file in the data folder, and its language.
SETS = {
    "personachat": ("personachat/turns.jsonl", "en"),
    "support": ("support/requests.jsonl", "en"),
    "multiwoz_en": ("multiwoz/negatives_en.jsonl", "en"),
    "xpersona": ("xpersona/turns.jsonl", "zh"),
    "kvpi": ("kvpi/replies.jsonl", "zh"),
    "multiwoz_zh": ("multiwoz/negatives_zh.jsonl", "zh"),
    "lifebench": ("lifebench/records.jsonl", "zh"),
}
# LifeBench puts a contact and "sent" or "received" before a message.
_HEADING = re.compile(r"\S+ (?:发送|接收) ")


class Label(NamedTuple):
    start: int
    end: int
    about: str
    topic: str


class Turn(NamedTuple):
    source: str
    row: int
    language: str
    part: Part
    text: str
    labels: tuple[Label, ...]


class Booking(NamedTuple):
    """A user's turn in MultiWOZ. `changes` index into `earlier`, the user's own turns before it."""

    language: str
    part: Part
    text: str
    earlier: list[str]
    changes: list[dict[str, Any]]
    reply: str  # the clerk's turn before it


@cache
def read_rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def labelled_turns(data: Path) -> Iterator[Turn]:
    for source, (file, language) in SETS.items():
        rows = read_rows(data / file)
        for line in (LABELS / f"{source}.txt").read_text().splitlines():
            number, *marks = line.split()
            row = rows[int(number)]
            heading = _HEADING.match(row["text"]) if source == "lifebench" else None
            skipped = heading.end() if heading else 0
            labels = tuple(_label(mark, skipped) for mark in marks)
            part = part_of(_dialogue(source, row))
            yield Turn(source, int(number), language, part, row["text"][skipped:], labels)


def bookings(data: Path) -> Iterator[Booking]:
    for language in ("en", "zh"):
        for kind in ("changes", "negatives"):
            for row in read_rows(data / "multiwoz" / f"{kind}_{language}.jsonl"):
                changes = [change | {"old_turn": change["old_turn"] // 2} for change in row["changes"]]
                part, history = part_of(row["dialogue"]), row["history"]
                yield Booking(language, part, row["text"], history[::2], changes, history[-1])


def part_of(dialogue: str) -> Part:
    tenth = hashlib.sha256(dialogue.encode()).digest()[0] % 10
    # MultiWOZ has so few changes that a tenth of them would measure nothing.
    if re.fullmatch(r"[A-Z]+\d+", dialogue):
        return "train" if tenth < 6 else "tune" if tenth < 8 else "test"
    return "train" if tenth < 8 else "tune" if tenth < 9 else "test"


def _label(mark: str, skipped: int) -> Label:
    span, about, topic = mark.split(":")
    start, end = (max(int(place) - skipped, 0) for place in span.split("-"))
    return Label(start, end, about, topic)


def _dialogue(source: str, row: dict[str, Any]) -> str:
    """A translation has the name of its original, so that both fall in one part."""
    if source.startswith("multiwoz"):
        return str(row["dialogue"])
    if source == "xpersona" and row["dialogue"] <= 110:
        return f"personachat {2 * row['dialogue'] + (2 if row['dialogue'] <= 103 else 294)}"
    return f"{source} {row.get('dialogue', row['text'])}"


class Attribute(NamedTuple):
    """A statement that gives a value to something of which a person has one, such as a home."""

    turn: Turn
    text: str
    name: str
    value: str | None  # None if the statement is on that topic, but gives no present value
    announces_change: bool


def attributes(data: Path) -> Iterator[Attribute]:
    turns = {(turn.source, turn.row): turn for turn in labelled_turns(data)}
    for line in (LABELS / "attributes.txt").read_text().splitlines():
        source, name, value, *places = line.split()
        for place in places:
            row, _, index = place.partition(".")
            turn = turns[source, int(row)]
            label = turn.labels[int(index or 0)]
            text = turn.text[label.start : label.end]
            yield Attribute(turn, text, name, None if value == "-" else value.lstrip("!"), value[0] == "!")
