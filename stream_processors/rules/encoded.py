"""What the analysis of one event found. It holds no state, and says nothing yet of what will change."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from mnemolog.schemas.event import Event
from mnemolog.schemas.fields import EventType, Source
from mnemolog.schemas.record import Period, Triple

Language = Literal["en", "zh"]


@dataclass(frozen=True, slots=True)
class Claim:
    """One fact that a turn states or withdraws."""

    key: str
    fact: Triple
    value: Any
    text: str  # the fact in words
    questions: tuple[str, ...] = ()
    many: bool = False  # one of several values that add up; the key ends with the value
    retracts: bool = False
    announces_change: bool = False  # "moved to", "now", "改成"
    preference: bool = False
    reading: bool = False
    inferred: bool = False
    only_if_known: bool = False  # too loosely worded to start a fact, but clear enough to change one
    entity: str | None = None  # the entity whose status it is


@dataclass(frozen=True, slots=True)
class Entity:
    """A thing with an id."""

    kind: str
    id: str
    key: str


@dataclass(frozen=True, slots=True)
class Correction:
    firm: bool  # the cue can only be a correction; "sorry" and "actually" need a target to be one
    new: str | None = None
    old: str | None = None  # named in "X, not Y"


@dataclass(frozen=True, slots=True)
class Trigger:
    type: EventType
    rule: str


@dataclass(slots=True)
class Part:
    """A stretch of text that becomes one memory. Most events have one."""

    text: str
    repeat_key: str | None = None
    entities: tuple[str, ...] = ()
    anchors: tuple[Entity, ...] = ()
    claims: tuple[Claim, ...] = ()
    time_anchor: Period | None = None
    intent: str | None = None
    urgency: int = 1
    language: Language = "en"
    trigger: Trigger | None = None  # what its words alone suggest
    correction: Correction | None = None
    refers_back: bool = False
    bare_answer: bool = False  # "yes", "不要": it means something only after a question


@dataclass(slots=True)
class Encoded:
    event: Event
    scope: str
    time: datetime
    source: Source
    parts: tuple[Part, ...] = ()
    ignored: str | None = None  # the rule that ignores it
    rejected: str | None = None  # the reason
