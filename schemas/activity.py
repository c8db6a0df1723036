"""What a deployment has done in the last minutes, and what waited meanwhile."""

from datetime import datetime

from pydantic import Field

from mnemolog.schemas.fields import Answer, Request
from mnemolog.schemas.status import Stage

STEP_SECONDS = 10
KEPT_SECONDS = 15 * 60


class ActivityQuery(Request):
    seconds: int = Field(KEPT_SECONDS, ge=STEP_SECONDS, le=KEPT_SECONDS, description="How far back.")


class Backlog(Answer):
    """What waited at one moment, for all tenants together. A figure is null if its store did not answer."""

    events: int | None = Field(None, description="Events and commands that were accepted and not decided.")
    estimated: bool = Field(False, description="True if `events` is scaled up from the oldest records.")
    oldest_seconds: float | None = Field(None, description="How long the oldest of them had waited.")
    vectors: int | None = Field(None, description="Memories whose current state was not in Milvus yet.")
    stages: dict[str, Stage] | None = Field(None, description="As in `GET /v1/pipeline`.")


class ActivityStep(Answer):
    """The counts are of the key's tenant or, for an operator, of all. They are null without Postgres."""

    end: datetime
    events: int | None = Field(description="Events decided in this step.")
    recalls: int | None = Field(description="Recalls in the audit log: those of a user who is not erased.")
    backlog: Backlog | None = Field(description="At its end. Null if no service ran, or Valkey has lost it.")


class Activity(Answer):
    step_seconds: int
    steps: list[ActivityStep] = Field(description="Oldest first, up to the last that has ended.")
