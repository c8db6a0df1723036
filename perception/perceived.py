"""What perception found in one event. It holds no state, and says nothing yet of what will change."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from mnemolog.schemas.event import Event
from mnemolog.schemas.fields import EventType, Source
from mnemolog.schemas.record import Period, Triple

Language = Literal["en", "zh"]
# Stands for "he" or "it" in a claim's key and words, until an earlier turn tells who is meant.
SOMEONE = "\ue000"


@dataclass(slots=True)
class Claim:
    """One fact that a turn states or withdraws."""

    key: str
    fact: Triple
    value: Any  # None in a retraction withdraws whatever the key holds
    text: str  # the fact in words
    questions: tuple[str, ...] = ()
    sort: Literal["fact", "attribute", "entity", "reading"] = "fact"
    many: bool = False  # one of several values that add up; the key ends with the value
    retracts: bool = False
    announces_change: bool = False  # "moved to", "now", "改成"
    preference: bool = False
    inferred: bool = False
    cautious: bool = False  # it may hold beside another value, so it replaces one only if it says so
    id: str | None = None  # of the thing whose status or reading it is
    at: int = 0  # where in the text

    @property
    def is_incomplete(self) -> bool:
        """Whether earlier turns must say what it is about: "she moved", "the appointment moved"."""
        return SOMEONE in self.key or (self.sort == "attribute" and self.announces_change)


@dataclass(frozen=True, slots=True)
class Entity:
    """A thing with an id."""

    name: str  # as it was said: "order 5821"
    id: str
    key: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Revision:
    """Words that replace something said before, without saying under which key."""

    # A `firm` cue can only be a correction. "Sorry" and "actually" are `soft`: they need a target to be one.
    cue: Literal["firm", "soft", "withdrawal", "replacement", "change"]
    new: str = ""
    old: str | None = None  # named in "X, not Y"
    sentence: str = ""  # the one that tells of a change, in a turn that may go on to other things

    @property
    def corrects(self) -> bool:
        return self.cue in ("firm", "soft", "withdrawal")


@dataclass(frozen=True, slots=True)
class Trigger:
    type: EventType
    rule: str


@dataclass(slots=True)
class Part:
    """A stretch of text that becomes one memory. Most events have one."""

    text: str
    language: Language = "en"
    repeat_key: str | None = None
    entities: tuple[str, ...] = ()
    claims: tuple[Claim, ...] = ()
    time_anchor: Period | None = None
    intent: str | None = None
    urgency: int = 1
    stated: Trigger | None = None  # by the producer or by a tenant's rule; nothing overrides it
    suggested: Trigger | None = None  # by its words alone
    revision: Revision | None = None
    topic: str | None = None  # set where the turn as a whole belongs in the profile
    pasted: bool = False  # it begins inside someone else's words, which an earlier part introduced
    refers_back: bool = False
    assent: bool = False  # "yes", "不要": it means something only after a question
    short_answer: bool = False  # "Berlin": a fact, if it follows "Where do you live?"
    spare_keys: tuple[str, ...] = ()  # the keys that it may turn out to be about, once its target is known

    @property
    def looks_far(self) -> bool:
        """Whether it may speak of another session."""
        if self.refers_back or self.revision is not None:
            return True
        return any(claim.is_incomplete for claim in self.claims)

    @property
    def looks_back(self) -> bool:
        """Whether the session's last turns can bear on what it changes."""
        return self.refers_back or self.leans_on_context

    @property
    def leans_on_context(self) -> bool:
        """Whether the same words may mean something else at another point of the conversation."""
        if self.assent or self.short_answer or self.revision is not None:
            return True
        return any(claim.is_incomplete for claim in self.claims)


@dataclass(slots=True)
class Perceived:
    event: Event
    scope: str
    time: datetime
    source: Source
    parts: tuple[Part, ...] = ()
    ignored: str | None = None  # the rule that ignores it
    rejected: str | None = None  # the reason
