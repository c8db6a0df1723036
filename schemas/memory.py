"""A memory and its versions, as callers see them."""

from datetime import datetime
from typing import Any

from pydantic import Field

from mnemolog.schemas.fields import Answer


class TimeAnchor(Answer):
    """The period that a text speaks of: `start` is inside it, `end` is not."""

    start: datetime
    end: datetime


class Fact(Answer):
    subject: str
    predicate: str
    object: str


class Memory(Answer):
    id: str = Field(description="The same through all of its versions.")
    user_id: str | None = Field(description="Null for a tenant's own memory.")
    agent_id: str = Field(description="The agent that wrote the current value.")
    session_id: str | None = Field(None, description="The conversation session of the current value.")
    event_id: str = Field(description="The event behind the current value.")
    sources: list[str] = Field(description="The ids of the events that hold the current value up.")
    type: str = Field(description="`message`, or the perception event that it was classified as.")
    kind: str = Field(description="`working`, `episodic` or `semantic`.")
    text: str = Field(description="What was said, or the fact in words.")
    role: str | None = Field(None, description="Who said it: `user`, `assistant`, `system` or `tool`.")
    speaker: str | None = Field(None, description="The speaker's name.")
    key: str | None = Field(None, description="Keys made by the rules start with `~`.")
    value: Any = Field(None, description="The value under the key.")
    fact: Fact | None = Field(None, description="Subject, predicate and object, for an extracted fact.")
    metadata: dict[str, Any] = Field(description="The caller's own fields.")
    metadata_in: str | None = Field(
        None, description="Set if `metadata` and `entities` lack their long entries: the memory that has all."
    )
    version: int = Field(description="Counts from 1, with no gaps.")
    status: str = Field(description="`active`, `pending`, `quarantined`, `superseded` or `expired`.")
    visibility: str = Field(description="`agent`, `user`, `shared` or `tenant`.")
    shared_with: list[str] = Field(default_factory=list, description="Its audience, if it is shared.")
    source: str = Field(description="`verified`, `user`, `tool` or `inference`.")
    inferred: bool = Field(False, description="False if it was stated outright.")
    confidence: float = Field(description="From 0 to 1.")
    importance: float = Field(description="From 0 to 1.")
    reinforcements: int = Field(0, description="How often it was said again or referred to.")
    entities: list[str] = Field(description="The names and ids that it mentions.")
    intent: str | None = Field(None, description="Its intent tag.")
    urgency: int = Field(description="From 1 (low) to 5.")
    links: list[str] = Field(default_factory=list, description="The memories that it refers to or corrects.")
    readings: dict[str, Any] | None = Field(None, description="For a numeric key: its hourly summaries.")
    time: datetime = Field(description="When it happened or was said.")
    time_anchor: TimeAnchor | None = Field(None, description="The period that its text speaks of.")
    created_at: datetime = Field(description="When it was first stored.")
    updated_at: datetime = Field(description="When it last changed.")
    expires_at: datetime | None = Field(None, description="Null if it is kept until deleted.")
    forgetting: str | None = Field(
        None, description="What upkeep did to it: `lifetime`, `quota`, `budget`, `dormant` or `merged`."
    )
    redacted: list[str] | None = Field(
        None, description="In the answer to a write only: the kinds of secret that were removed from it."
    )
    held_writes: list[str] | None = Field(
        None, description="For task state only: the ids of later writes to its key that wait for a review."
    )
    score: float | None = Field(None, description="In recall only: its relevance.")
    corrected_later: bool | None = Field(
        None, description="In recall only: true if a later result changes it."
    )
    explanation: dict[str, float] | None = Field(None, description="With `explain`: the score's parts.")


class Version(Memory):
    """A memory as one event left it."""

    action: str = Field(description="`created`, `updated`, `retracted`, `backfilled` or `redacted`.")
    rule: str | None = Field(None, description="The rule that caused it.")


class MemoryPage(Answer):
    memories: list[Memory]
    next_cursor: str | None = None
    total: int | None = Field(None, description="With `count`: how many match, on all pages.")


class History(Answer):
    versions: list[Version]
    next_cursor: str | None = None
