"""The turns in a span, and the ids by which each is stored once. No I/O.

Every call to a model repeats the conversation so far, several spans of a trace may hold one call, and spans
come in any order and more than once. Yet a sentence that is said again must count again.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from mnemolog.producers.arguments import parse_event
from mnemolog.producers.importers.functions import from_json, turns_of_call
from mnemolog.producers.importers.rows import Unreadable
from mnemolog.producers.importers.shapes import events_of, role_of
from mnemolog.producers.importers.spans import Span
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import Event
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.traced_turns import Place, Sighting

_ID_CHARS = 71


@dataclass(frozen=True, slots=True)
class Turn:
    event: Event
    time: datetime  # when its span began
    # The trace that adds it, and which saying of this text in the conversation it is. None for history.
    adder: str | None

    def place(self, subject: Subject) -> Place:
        return subject.id, subject.hash("turn", f"{self.event.role} {(self.event.text or '').strip()}")


def turns_in(span: Span, default_user: str | None, now: datetime) -> tuple[list[Turn], str | None]:
    """A call adds its output, and the input after the last reply. Its instructions are left out.

    A message that it adds and that cannot be an event gives a fault, and the others still count.
    """
    messages, asked = turns_of_call(from_json(span["input"]), from_json(span["output"]))
    roles = [role_of(message.get("role")) for message in messages]
    last_reply = max((place for place in range(asked) if roles[place] == "assistant"), default=-1)
    start = _moment(span["start"]) or now
    end = _moment(span["end"]) or start
    shared = {"user_id": span["user"] or default_user, "session_id": span["session"]}
    if messages and not shared["user_id"]:
        raise Unreadable("names no user: set the attribute user.id, or add ?user_id= to the endpoint")
    sayings: Counter[tuple[str | None, str]] = Counter()
    turns, fault = [], None
    for place, message in enumerate(messages):
        if roles[place] == "system":
            continue
        try:
            for event in _events(message, shared, start if place < asked else end, now):
                sayings[said := (event.role, (event.text or "").strip())] += 1
                turns.append(
                    Turn(event, start, f"{span['trace']} {sayings[said]}" if place > last_reply else None)
                )
        except (Unreadable, InvalidRequest) as error:
            if place > last_reply:
                fault = str(error)
    return turns, fault


def _events(
    message: dict[str, Any], shared: dict[str, Any], time: datetime, now: datetime
) -> Iterator[Event]:
    """Valid in every way, with an id as long as the longest that they may get."""
    said = {"role": message.get("role"), "text": message.get("parts") or message.get("content") or ""}
    for fields in events_of(shared | said, {}, {}):
        event = parse_event(fields | {"id": "-" * _ID_CHARS, "time": time}, now.timestamp())
        event.encode()
        yield event


def event_id(turn: Turn, subject: Subject, first: dict[Place, Sighting]) -> str:
    """History takes the id of its text's first saying. Any later saying has an id of its own.

    `first` is brought up to date.
    """
    place = turn.place(subject)
    seen = Sighting(subject.hash("adder", turn.adder) if turn.adder else None, turn.time)
    known = first.setdefault(place, seen)
    if seen.adder and known.adder is None and seen.time < known.time:
        # A later call, with this turn in its history, arrived before it.
        known = first[place] = seen
    own = f"-{seen.adder.hex()}" if seen.adder and seen.adder != known.adder else ""
    return f"trace-{place[1].hex()}{own}"


def _moment(nanoseconds: int | None) -> datetime | None:
    try:
        return datetime.fromtimestamp(nanoseconds / 1e9, UTC) if nanoseconds else None
    except (OverflowError, ValueError, OSError):
        raise Unreadable("has a time that is not in Unix nanoseconds") from None
