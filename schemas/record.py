"""The stored form of a memory, and the changes that the log keeps. Private to the server."""

import hashlib
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec

from mnemolog.schemas.fields import EventType, Kind, Source, SpeakerRole, Visibility
from mnemolog.schemas.hold import Hold
from mnemolog.schemas.memory import Memory

Status = Literal["active", "pending", "quarantined", "superseded", "expired", "deleted"]
# Why upkeep took a memory out of sight, out of Milvus, or cut its life short.
Forgetting = Literal["lifetime", "quota", "budget", "dormant", "merged"]

# The intent tags of derived memories. Ordinary recall and listing leave overviews out.
OVERVIEW, DIGEST, SUMMARY = "~overview", "~digest", "~summary"
# The intent tag and repeat key of a statement that the learned reader quoted from a turn. A finding shows in
# the profile; recall and listing give its turn instead.
FINDING = "~finding"

# A writer who sets one of these has said how the memory is to be kept.
STATED_FIELDS = ("kind", "importance")

# These add an entry to a memory's history, and raise its version by one.
VERSION_ACTIONS = ("created", "updated", "retracted", "backfilled")
Action = Literal[
    "created",
    "updated",
    "retracted",
    # A late event's history entry. It never becomes current: an `amended` with its version follows it.
    "backfilled",
    # The rest leave the version alone.
    "reinforced",
    "superseded",
    "amended",
    "expired",
    "deleted",
]


class Period(msgspec.Struct, frozen=True):
    """`start` is inside it, `end` is not."""

    start: datetime
    end: datetime


class Triple(msgspec.Struct, frozen=True):
    subject: str
    predicate: str
    object: str


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One memory at one moment. Stored records omit defaults, so a default must never change."""

    id: str  # 32 hex digits
    number: int  # its place among the subject's memories, in order of creation, from 1
    version: int
    status: Status = "active"
    type: EventType = "message"
    kind: Kind = "episodic"
    text: str
    key: str | None = None
    value: Any = None
    fact: Triple | None = None
    metadata: dict[str, Any] = {}
    metadata_in: str | None = None  # the memory that has all of it; see memory/copies.py

    visibility: Visibility = "user"
    shared_with: tuple[str, ...] = ()
    agent_id: str
    session_id: str | None = None
    role: SpeakerRole | None = None
    speaker: str | None = None

    event_id: str
    sources: tuple[str, ...] = ()  # ids of the events that hold the current value up
    origins: tuple[str, ...] = ()  # ids of the memories it was derived from; see memory/lineage
    links: tuple[str, ...] = ()  # ids of the memories it refers to or corrects
    corrects: tuple[str, ...] = ()  # ids of active memories of which it surely replaces a part
    follows: tuple[str, ...] = ()  # ids of memories that it may replace; they only rank below it
    rule: str | None = None
    repeat_key: str | None = None  # equal for texts that say the same, so a repeat finds this memory

    source: Source = "user"
    inferred: bool = False
    confidence: float = 1.0
    importance: float = 0.5
    urgency: int = 1
    intent: str | None = None
    entities: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()  # the questions that it answers, indexed beside its text
    readings: dict[str, Any] | None = None
    pasted: bool = False  # a turn that begins inside someone else's words

    topic: str | None = None  # of a finding, or of a turn that is a profile entry as a whole
    about: str | None = None  # whom a finding is about
    depends_on: tuple[str, ...] = ()  # the keys of the facts that a finding also states

    time: datetime
    time_anchor: Period | None = None
    true_from: datetime | None = None  # set where the value took effect later than `time`
    true_until: datetime | None = None  # the time of the event that superseded or retracted it
    created_at: datetime
    updated_at: datetime
    reinforcements: int = 0
    reinforced_at: datetime | None = None
    confirmed_at: datetime | None = None  # the latest event time at which the value was said again
    # The first release stored here the writer's ttl, or else a default or the policy's. Upkeep clears it.
    stamped_ttl: float | None = msgspec.field(default=None, name="ttl")
    ttl: float | None = msgspec.field(default=None, name="own_ttl")  # the writer's
    renewed_at: datetime | None = None  # when its lifetime last started
    stated: tuple[str, ...] = ()  # those of STATED_FIELDS that the writer set
    valid_until: datetime | None = None
    expires_at: datetime | None = None

    undone: tuple[int, int] | None = None  # the first and last version that a rollback undid
    hold: Hold | None = None
    approved_by: str | None = None  # the agent that cleared this text in a review

    # Decay, dormancy and use leave `updated_at` alone, since recent turns are ordered by it.
    used_at: datetime | None = None  # when a recall last found it
    faded: tuple[float, float] | None = None  # its importance before decay, and as decay left it
    mark: tuple[Forgetting, datetime] | None = None

    @property
    def last_used(self) -> datetime:
        return max(self.updated_at, self.used_at or self.updated_at)

    @property
    def full_importance(self) -> float:
        """Its importance with no decay. One that was set since the last decay counts as it is."""
        return self.faded[0] if self.faded and self.faded[1] == self.importance else self.importance

    @property
    def forgetting(self) -> Forgetting | None:
        """Any later change wakes a dormant memory, and one that is active again has lost its mark."""
        if self.mark is None:
            return None
        reason, since = self.mark
        if reason == "dormant":
            return reason if self.last_used <= since else None
        return reason if reason == "budget" or self.status != "active" else None

    @property
    def wants_vector(self) -> bool:
        indexed = self.intent not in (OVERVIEW, FINDING)
        return indexed and self.status != "expired" and self.forgetting != "dormant"

    @property
    def scope(self) -> str:
        return scope_of(self.visibility, self.agent_id, self.shared_with)

    def status_at(self, now: datetime) -> Status:
        """A memory is expired from its moment on, whether or not a sweep has come by."""
        if self.status == "active" and self.expires_at is not None and self.expires_at <= now:
            return "expired"
        return self.status

    def public(self, user_id: str | None, now: datetime, **more: object) -> Memory:
        fields = msgspec.structs.asdict(self)
        fields.update(more, user_id=user_id, status=self.status_at(now), forgetting=self.forgetting)
        if self.hold:
            fields["key"] = self.hold.key
        return Memory.model_validate(fields, from_attributes=True)


class Change(msgspec.Struct, frozen=True):
    """A record as an event left it. The log keeps whole records, so replay needs no rules."""

    action: Action
    record: Record
    seq: int = 0  # given by the log
    position: int = 0  # of its entry in the log, which the changes of one event share


class Authored(NamedTuple):
    """A change, with the entry that made it. A record's own `agent_id` is only that of its value."""

    record: Record | None  # None once it is redacted
    seq: int
    action: Action
    position: int
    recorded_at: datetime
    agent: str
    op: str
    deleting: bool  # whether the entry is a deletion


def scope_of(visibility: Visibility, agent_id: str, shared_with: tuple[str, ...]) -> str:
    """Memories supersede, merge and reinforce only within one scope."""
    if visibility == "agent":
        return f"agent:{agent_id}"
    if visibility == "shared":
        names = ",".join(sorted(set(shared_with)))
        # The scope is part of an index, whose rows Postgres limits to 2,704 bytes.
        return "shared:" + (names if len(names) <= 500 else "#" + hashlib.sha256(names.encode()).hexdigest())
    return visibility
