"""The audit trail, of who read and changed what and what operators did; savepoints and rollbacks."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event import Moment
from mnemolog.schemas.fields import MAX_BATCH, Answer, Id, Name, Request

AuditKind = Literal["read", "change", "act"]


class AuditQuery(Request):
    user_id: Id | None = None
    agent: Name | None = None
    memory_id: HexId | None = Field(None, description="Who has read or changed this memory.")
    kind: AuditKind | None = None
    op: Name | None = Field(None, description="Only this operation, such as `recall` or `key.create`.")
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
    value: Any = Field(None, description="Likewise, the value under its key.")
    metadata: dict[str, Any] | None = Field(None, description="Likewise.")
    is_default: bool = Field(
        False, description="True for one of the tenant's own memories, in a user's recall."
    )
    only_in_context: bool = Field(
        False, description="True for a user's memory that a recall gave in `context`, and not as a result."
    )
    in_context: bool | None = Field(
        None, description="In a recall, whether `context` had words of it. A result may not have fitted."
    )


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


class SavepointRequest(Request):
    name: Name = Field(description="It is stored in the clear, so it must name no person.")


class Savepoint(Answer):
    name: str
    time: datetime
    operator: str


class Savepoints(Answer):
    savepoints: list[Savepoint]


class RollbackRequest(Request):
    memory_id: HexId | None = Field(None, description="One memory, with the turns that changed it.")
    user_id: Id | None = Field(None, description="All of a user's memories.")
    agent: Name | None = Field(None, description="All that this agent wrote; with `user_id`, for that user.")
    version: int | None = Field(None, ge=1, description="Go back to this version of `memory_id`.")
    expected_version: int | None = Field(
        None, ge=1, description="The version of `memory_id` that must be current; another is a 412."
    )
    savepoint: Name | None = Field(None, description="Go back to this savepoint.")
    since: Moment | None = Field(None, description="Undo what was recorded from this time on.")
    dry_run: bool = Field(False, description="Say what would change, and change nothing.")
    cursor: str | None = Field(None, pattern=r"^[0-9a-f]{32}$", description="The last page's `next_cursor`.")

    @model_validator(mode="after")
    def _one_scope_and_one_point(self) -> Self:
        if (self.memory_id is None) == (self.user_id is None and self.agent is None):
            raise ValueError("say what to roll back: a memory_id, or else a user_id, an agent or both")
        if [self.version, self.savepoint, self.since].count(None) != 2:
            raise ValueError("say how far back: give one of version, savepoint and since")
        for name in ("version", "expected_version"):
            if getattr(self, name) is not None and self.memory_id is None:
                raise ValueError(f"{name}: needs a memory_id")
        return self


class RolledBack(Answer):
    user_id: str | None
    memory_id: str
    action: str = Field(
        description="`restored` to an earlier state; `withdrawn`, as it had none; or `kept`, for `reason`."
    )
    version: int = Field(description="The version that was current.")
    text: str = Field(description="That version's text.")
    to_version: int | None = Field(None, description="The version that is restored, as a new one.")
    to_text: str | None = None
    reason: str | None = None


class Rollback(Answer):
    dry_run: bool
    memories: list[RolledBack] = Field(default_factory=list)
    next_cursor: str | None = None
