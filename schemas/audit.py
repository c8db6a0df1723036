"""The audit trail: who read and changed what, and what operators did."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event import Moment
from mnemolog.schemas.fields import MAX_BATCH, Answer, Id, Name, Request

AuditKind = Literal["read", "change", "act"]


class AuditQuery(Request):
    user_id: Id | None = None
    agent: Name | None = None
    memory_id: HexId | None = Field(None, description="Who has read or changed this memory.")
    kind: AuditKind | None = None
    since: Moment | None = Field(None, description="Inside the range.")
    until: Moment | None = Field(None, description="Outside the range.")
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = Field(
        None, pattern=r"^[0-9]{1,17}-[0-9a-z]{1,80}$", description="The last page's `next_cursor`."
    )


class AuditedVersion(Answer):
    id: str = Field(description="The memory's.")
    version: int
    action: str | None = Field(None, description="What a change did to it.")
    text: str | None = Field(None, description="As it was at that version; null if it is deleted.")


class AuditEntry(Answer):
    kind: str = Field(description="`read`, `change` or `act`.")
    time: datetime
    agent: str
    credential: str = Field(description="The id of the API key; `host` for a command on the host.")
    op: str = Field(description="Such as `recall`, `get`, `event`, `patch` or `key.create`.")
    subject: str | None = None
    user_id: str | None = Field(None, description="Null for the tenant's own memories, and once erased.")
    id: str | None = Field(None, description="A read's id, or the event's.")
    position: int | None = Field(None, description="The place of a change or an act in its chain.")
    status: str | None = Field(None, description="A change's outcome.")
    details: dict[str, Any] = Field(default_factory=dict, description="What was asked or done, and why.")
    memories: list[AuditedVersion] = Field(default_factory=list)


class AuditPage(Answer):
    entries: list[AuditEntry] = Field(description="Newest first. A page may be short, and not the last.")
    next_cursor: str | None = None
