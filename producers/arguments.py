"""The keyword arguments that write: the fields of `Event` and of `Patch`, for type checkers and editors."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypedDict

from mnemolog.schemas.event import Event
from mnemolog.schemas.fields import EventType, Kind, Source, SpeakerRole, Visibility, parse


class EventFields(TypedDict, total=False):
    """All but `text`, which comes first and may be given by position."""

    id: str | None
    type: EventType
    user_id: str | None
    session_id: str | None
    time: datetime | str | None
    timezone: str | None
    role: SpeakerRole | None
    speaker: str | None
    key: str | None
    value: Any
    retract: bool
    expected_version: int | None
    kind: Kind | None
    entities: Sequence[str] | None
    intent: str | None
    urgency: int | None
    importance: float | None
    confidence: float | None
    source: Source | None
    visibility: Visibility
    shared_with: Sequence[str] | None
    ttl: float | None
    valid_until: datetime | str | None
    metadata: Mapping[str, Any] | None


class PatchFields(TypedDict, total=False):
    text: str
    value: Any
    metadata: Mapping[str, Any]
    importance: float
    confidence: float
    ttl: float | None
    valid_until: datetime | str | None


def encode_event(given: Event | Mapping[str, Any], now: float) -> tuple[str, str | None, bytes]:
    """A valid event's id, its user's and its bytes: a snapshot, which later changes do not touch."""
    event = parse_event(given, now)
    return event.id, event.user_id, event.encode()


def parse_event(given: Event | Mapping[str, Any], now: float) -> Event:
    """Validate an event, and give it an id if it has none."""
    if isinstance(given, Mapping) and given.get("id", "") is None:
        given = {name: value for name, value in given.items() if name != "id"}
    event = parse(Event, given)
    event.refuse_future(datetime.fromtimestamp(now, UTC))
    return event
