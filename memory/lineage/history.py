"""Reads a memory's history as the values that it has had, and a turn's as what was taken out of it."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from mnemolog.language.terms import terms
from mnemolog.memory.talk.facts import TRIMMED, joined, pieces
from mnemolog.perception.sentences import plain
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.record import Change, Record

RESTORED, CUT = "turn.restored", "turn.cut"


class Retirement(NamedTuple):
    """A later event superseded a turn, or trimmed an outdated statement from it."""

    change: Change
    text: str  # what went out of recall


def values_of(history: Sequence[Change]) -> list[list[Change]]:
    """The changes of each value, oldest first. The current value comes last."""
    values: dict[tuple[datetime, datetime | None, str], list[Change]] = {}
    for change in history:
        record = change.record
        values.setdefault((record.time, record.true_from, record.text), []).append(change)
    current = next((change for change in reversed(history) if change.action != "backfilled"), None)
    return sorted(values.values(), key=lambda value: any(change is current for change in value))


def ending_of(value: Sequence[Change]) -> int | None:
    """The place of the change from which on a value has been retracted or superseded."""
    place = len(value)
    while place and value[place - 1].record.true_until is not None:
        place -= 1
    return place if place < len(value) else None


def retirements_of(history: Sequence[Change]) -> list[Retirement]:
    found = []
    for before, change in pairwise(history):
        record = change.record
        if change.action == "superseded":
            found.append(Retirement(change, record.text))
        elif change.action == "updated" and record.rule == TRIMMED:
            gone = (piece for piece in _pieces(before.record.text) if not _is_in(piece, record.text))
            found.append(Retirement(change, "".join(gone)))
        elif _rewords(before, change):
            # A patch or a cut has replaced the words that earlier trims were taken from.
            found = [each._replace(text=record.text) for each in found if each.change.action != "updated"]
    return found


def restored_turn(history: Sequence[Change], undone: Sequence[Retirement]) -> Change | None:
    """The turn with these retirements undone, and the others left as they are."""
    current = history[-1].record
    is_active = current.status == "active"
    if not (is_active or current.status == "superseded"):
        return None
    reworded = (change for before, change in pairwise(history) if _rewords(before, change))
    whole = [history[0], *reworded][-1].record
    wanted = [*([current.text] if is_active else []), *(each.text for each in undone)]
    all_pieces = _pieces(whole.text)
    kept = [piece for piece in all_pieces if any(_is_in(piece, text) for text in wanted)]
    text = whole.text if kept == all_pieces else joined(kept)
    active = replace(current, status="active", true_until=None)
    if text == current.text:
        return None if is_active else Change("amended", active)
    restored = replace(
        active,
        version=current.version + 1,
        text=text,
        rule=RESTORED,
        repeat_key=whole.repeat_key if text == whole.text else None,
        entities=tuple(name for name in whole.entities if name in text or name not in whole.text),
    )
    return Change("updated", restored)


def cut_to(turn: Record, text: str) -> Record:
    """With nothing left, in any field, of the words that went."""
    return replace(
        turn,
        text=text,
        rule=CUT,
        repeat_key=None,
        questions=(),
        corrects=(),
        follows=(),
        links=tuple(id for id in turn.links if id not in turn.corrects),
        entities=tuple(name for name in turn.entities if name in text or name not in turn.text),
        fact=turn.fact and replace(turn.fact, subject="", object=""),  # a revised turn's old and new value
    )


def _rewords(before: Change, change: Change) -> bool:
    return change.record.text != before.record.text and change.record.rule not in (TRIMMED, RESTORED)


def _pieces(text: str) -> list[str]:
    return [text[start:end] for start, end in pieces(plain(text))]


def _is_in(piece: str, text: str) -> bool:
    """A trim also drops the "and" that began a piece, so their terms are compared."""
    return set(terms(joined([piece]))) <= set(terms(text))


def own_positions(history: Sequence[Change]) -> set[int]:
    """Where in the log a turn was said, said again, merged with another, or approved."""
    positions = {change.position for change in history if change.action == "created"}
    for before, change in pairwise(history):
        was, record = before.record, change.record
        if was.status in HELD or (change.action == "reinforced" and record.sources != was.sources):
            positions.add(change.position)
    return positions - {0}
