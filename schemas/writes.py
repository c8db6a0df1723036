"""The bodies of the routes that write."""

from typing import Annotated, Any, Self

import orjson
from pydantic import Field, model_validator

from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event import MAX_TTL_SECONDS, Moment
from mnemolog.schemas.fields import (
    MAX_BATCH,
    Answer,
    Id,
    Json,
    JsonObject,
    Request,
    Share,
    Text,
    within_size_limit,
)
from mnemolog.schemas.outcome import Outcome

Timeout = Annotated[float, Field(gt=0, le=60, description="The most seconds to wait.")]
DEFAULT_WAIT_SECONDS = 10.0


class EventsRequest(Request):
    # Each is validated alone, so that a bad event does not take its batch with it.
    events: Annotated[list[Any], Field(max_length=MAX_BATCH)]
    wait: bool = Field(False, description="Answer once the events are decided.")
    timeout: Timeout = DEFAULT_WAIT_SECONDS
    written_at: Moment | None = Field(
        None,
        description="Marks the events as read from a file. Those with no `time` are then refused for a user "
        "who was ever erased, whatever the file's date.",
    )


class OutcomesRequest(Request):
    user_id: Id | None = Field(description="Null for events with `visibility: tenant`.")
    ids: Annotated[list[Id], Field(max_length=MAX_BATCH)]
    wait: bool = False
    timeout: Timeout = DEFAULT_WAIT_SECONDS
    subject: HexId | None = Field(None, description="The lease's subject, to learn that it was erased.")
    fingerprints: list[HexId] | None = Field(
        None, description="One for each id, to learn that the id was taken by another event."
    )

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if self.fingerprints is not None and len(self.fingerprints) != len(self.ids):
            raise ValueError("give one fingerprint for each id")
        return self


class Results(Answer):
    results: list[Outcome]


class FeedbackRequest(Request):
    recall_id: HexId = Field(description="The `id` of the recall's answer.")
    used: Annotated[list[HexId], Field(max_length=MAX_BATCH)] = Field([], description="Memories that helped.")
    wrong: Annotated[list[HexId], Field(max_length=MAX_BATCH)] = Field([], description="Those that misled.")
    reply: Text | None = Field(
        None, description="The agent's reply. The memories that it draws on count as used."
    )


class SessionRequest(Request):
    user_id: Id
    session_id: Id


class SessionStateRequest(SessionRequest):
    state: JsonObject

    @model_validator(mode="after")
    def _fits(self) -> Self:
        within_size_limit(orjson.dumps(self.state), "state:")
        return self


class SessionState(Answer):
    state: dict[str, Any]


class TaskStateRequest(Request):
    user_id: Id
    key: Id
    session_id: Id | None = Field(None, description="Keeps the key apart from other sessions'.")
    value: Json
    ttl: Annotated[float, Field(gt=0, le=MAX_TTL_SECONDS)] | None = None
    expected_version: int | None = None


class Patch(Request):
    """The fields to change in a memory. Those left out stay; `metadata` is replaced whole."""

    text: Annotated[Text, Field(pattern=r"\S")] | None = None
    value: Json = None
    metadata: JsonObject | None = None
    importance: Share | None = None
    confidence: Share | None = None
    ttl: Annotated[float, Field(gt=0, le=MAX_TTL_SECONDS)] | None = None
    valid_until: Moment | None = None

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("a patch needs a field to change")
        return self
