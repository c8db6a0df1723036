"""The review queue, as callers see it."""

from typing import Any, Literal

from pydantic import Field

from mnemolog.schemas.fields import MAX_BATCH, Answer, Id, Name, Request
from mnemolog.schemas.memory import Memory


class ReviewsQuery(Request):
    user_id: Id | None = None
    status: Literal["pending", "quarantined"] | None = None
    agent: Name | None = Field(None, description="Only what this agent wrote.")
    count: bool = Field(False, description="Give the `total` too.")
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = Field(
        None, pattern=r"^[0-9]{1,17}-[0-9a-f]{32}$", description="The last page's `next_cursor`."
    )


class Effect(Answer):
    """What an approval does to one memory."""

    action: str = Field(
        description="`created`, `updated`, `retracted`, `superseded`, `reinforced`, `amended`, `expired` or "
        "`deleted`; or `backfilled`, for a value that only joins the history, as a later one is current."
    )
    before: Memory | None = Field(description="As it is now; null for a new memory.")
    after: Memory | None = Field(description="As it would be, or the value that joins the history.")


class Approval(Answer):
    """What approving would do as things stand. It is decided by the same rules, and not stored."""

    effects: list[Effect]
    digest: str | None = Field(description="Give it as `expected` to approve these effects and no others.")
    refusal: str | None = Field(None, description="Why it can no longer be approved, if so.")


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
    against: list[Memory] = Field(default_factory=list, description="What it stood against when it was held.")
    approval: Approval | None = Field(None, description="When one review is asked for by its id.")


class Reviews(Answer):
    reviews: list[Review]
    next_cursor: str | None = None
    total: int | None = Field(None, description="With `count`: how many match, on all pages.")
