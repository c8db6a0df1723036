"""The turns in a span, and the ids by which each is stored once. No I/O.

Every call to a model repeats the conversation so far, several spans of a trace may hold one call, and spans
come in any order and more than once. Yet a sentence that is said again must count again.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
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

MAX_MESSAGES = 10_000
_ID_CHARS = 71


@dataclass(frozen=True, slots=True)
class Turn:
    event: Event
    time: datetime  # when its span began
    # The trace that adds it, and which saying of this text in the conversation it is. None for history.
    adder: str | None

    def place(self, subject: Subject) -> Place:
        return subject.id, subject.hash("turn", _said(self.event))


class TurnReader:
    """For the spans of one request, in the order in which they began."""

    def __init__(self, default_user: str | None, now: datetime) -> None:
        self._default_user, self._now = default_user, now
        # Most of a request is history that it has held before, which is then only counted.
        self._history: dict[str, list[str]] = {}

    def read(self, span: Span) -> tuple[list[Turn], str | None]:
        """A call adds its output, and the input after the last reply. Its instructions are left out.

        A message that it adds and that cannot be an event gives a fault, and the others still count.
        """
        messages, asked = turns_of_call(from_json(span["input"]), from_json(span["output"]))
        user = span["user"] or self._default_user
        if messages and not user:
            raise Unreadable("names no user: set the attribute user.id, or add ?user_id= to the endpoint")
        if len(messages) > MAX_MESSAGES:
            raise Unreadable(f"has more than {MAX_MESSAGES:,} messages")
        roles = [role_of(message.get("role")) for message in messages]
        last_reply = max((place for place in range(asked) if roles[place] == "assistant"), default=-1)
        start = _moment(span["start"]) or self._now
        end = _moment(span["end"]) or start
        sayings: Counter[str] = Counter()
        turns, fault = [], None
        for place, message in enumerate(messages):
            if roles[place] == "system":
                continue
            text = message.get("parts") or message.get("content") or ""
            given = {"user_id": user, "role": message.get("role"), "text": text}
            if place > last_reply:
                try:
                    for event in self._events(given, span, start if place < asked else end):
                        sayings[said := _said(event)] += 1
                        turns.append(Turn(event, start, f"{span['trace']} {sayings[said]}"))
                except (Unreadable, InvalidRequest) as error:
                    fault = str(error)
                continue
            if (key := repr(given)) not in self._history:
                self._history[key] = []
                with suppress(Unreadable, InvalidRequest):  # the call that added it has said so
                    for event in self._events(given, span, start):
                        self._history[key].append(_said(event))
                        turns.append(Turn(event, start, None))
            sayings.update(self._history[key])
        return turns, fault

    def _events(self, given: dict[str, Any], span: Span, time: datetime) -> Iterator[Event]:
        """Valid in every way, with an id as long as the longest that they may get."""
        for fields in events_of(given | {"session_id": span["session"]}, {}, {}):
            event = parse_event(fields | {"id": "-" * _ID_CHARS, "time": time}, self._now.timestamp())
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


def _said(event: Event) -> str:
    return f"{event.role} {(event.text or '').strip()}"


def _moment(nanoseconds: int | None) -> datetime | None:
    try:
        return datetime.fromtimestamp(nanoseconds / 1e9, UTC) if nanoseconds else None
    except (OverflowError, ValueError, OSError):
        raise Unreadable("has a time that is not in Unix nanoseconds") from None
