"""What callers see of forgetting, overviews and distillation."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from mnemolog.schemas.fields import MAX_BATCH, Answer, Id, Request


class StepCount(Answer):
    day: date
    step: str = Field(
        description="Such as `expired`, `merged`, or the cost controls `dormant`, `quota`, `budget`."
    )
    count: int = Field(description="How many memories it touched.")


class UpkeepReport(Answer):
    waiting: int = Field(description="Users for whom a round is due.")
    failing: int = Field(description="Users whose last round failed. The worker's log has the cause.")
    distillations: dict[str, int] = Field(description="Sessions that are `waiting`, `retrying` or `failed`.")
    steps: list[StepCount] = Field(description="The latest day first.")


class OverviewsQuery(Request):
    user_id: Id
    by: Literal["person", "period", "topic"] | None = None
    name: Id | None = Field(
        None, description="A person, a topic, a day (`2026-03-01`) or a month (`2026-03`)."
    )


class OverviewLine(Answer):
    memory_id: str
    text: str


class Overview(Answer):
    id: str = Field(description="It is a memory too, with this id.")
    by: str = Field(description="`person`, `period` or `topic`.")
    name: str
    text: str = Field(description="Its title and lines, for a prompt.")
    lines: list[OverviewLine] = Field(description="Quotes, each with the memory that it is from.")
    count: int = Field(description="How many memories it stands for.")
    details: list[str] = Field(description="The ids of the latest 50 of them.")
    folded: bool = Field(description="Whether it stands in for turns that the daily budget cut short.")
    updated_at: datetime


class Overviews(Answer):
    overviews: list[Overview]


class ArchiveQuery(Request):
    user_id: Id
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$", description="The last page's `next_cursor`.")


DistillationStatus = Literal["waiting", "retrying", "failed", "done"]


class DistillationsQuery(Request):
    status: DistillationStatus | None = Field(None, description="The default is `retrying` and `failed`.")
    user_id: Id | None = Field(None, description="With no status: all of this user's sessions.")
    limit: int = Field(100, ge=1, le=MAX_BATCH)


class Distillation(Answer):
    id: str
    user_id: str | None
    session_id: str | None = Field(description="Null if no turn of the session is left.")
    status: str = Field(description="`waiting`, `retrying`, `failed` or `done`.")
    attempts: int = Field(description="How many have failed.")
    cause: str | None = Field(None, description="Of the last failure, such as `timeout` or `broken-json`.")
    due_at: datetime | None = Field(None, description="When the model is next asked.")
    updated_at: datetime


class Distillations(Answer):
    distillations: list[Distillation]
