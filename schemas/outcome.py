"""What became of an event."""

from typing import Literal

from pydantic import Field

from mnemolog.schemas.fields import Answer

Decided = Literal["applied", "ignored", "conflict", "pending", "quarantined", "rejected", "erased"]

PREDATES_ERASURE = "it is dated or was emitted before this user was erased"


class Touched(Answer):
    """One memory that an event changed."""

    id: str
    version: int
    action: str = Field(description="Such as `created`, `updated`, `reinforced` or `superseded`.")


class Outcome(Answer):
    id: str | None = Field(description="The event's id; null for a rejected event that had no usable one.")
    status: str = Field(
        description="`accepted` (safe in Kafka, not yet decided), then `applied`, `ignored`, `conflict`, "
        "`pending`, `quarantined`, `rejected` or `erased`."
    )
    memory_id: str | None = Field(None, description="The keyed fact if the event had a key, else the turn.")
    version: int | None = Field(None, description="That memory's version; on a conflict, the current one.")
    memories: list[Touched] = Field(default_factory=list, description="All that the event touched.")
    rule: str | None = Field(None, description="The rule that fired.")
    reason: str | None = Field(None, description="Why it was not applied.")
    redacted: list[str] = Field(
        default_factory=list, description="The kinds of secret that were removed, such as `password`."
    )
