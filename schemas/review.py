"""The review queue, as callers see it."""

from typing import Any, Literal

from pydantic import Field

from mnemolog.schemas.fields import MAX_BATCH, Answer, Id, Request
from mnemolog.schemas.memory import Memory


class ReviewsQuery(Request):
    user_id: Id | None = None
    status: Literal["pending", "quarantined"] | None = None
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = Field(
        None, pattern=r"^[0-9]{1,17}-[0-9a-f]{32}$", description="The last page's `next_cursor`."
    )


class Review(Answer):
    """A memory that waits for a decision."""

    id: str = Field(description="The memory's id.")
    status: str = Field(description="`pending` or `quarantined`.")
    rule: str | None = Field(None, description="The rule that holds it.")
    reason: str | None = None
    check: str | None = Field(
        None, description="From the model's second check: `doubted`, or `failed: CAUSE`."
    )
    memory: Memory
    change: dict[str, Any] | None = Field(None, description="The event or the patch that approval applies.")
    against: list[Memory] = Field(default_factory=list, description="What approval would replace.")


class Reviews(Answer):
    reviews: list[Review]
    next_cursor: str | None = None
