"""The queries of the routes that read by id, key or page."""

from pydantic import Field

from mnemolog.schemas.event import Moment
from mnemolog.schemas.fields import MAX_BATCH, Id, Request


class Clocks(Request):
    as_of: Moment | None = Field(None, description="What was true at this time.")
    known_at: Moment | None = Field(None, description="What the service knew at this time.")


class MemoriesQuery(Clocks):
    user_id: Id | None = Field(None, description="Whose memories. Give this, or `visibility=tenant`.")
    visibility: str | None = Field(None, pattern="^tenant$", description="For the tenant's own memories.")
    key: Id | None = None
    key_prefix: Id | None = None
    filters: str | None = Field(None, description="As in recall, as JSON text.")
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$", description="The last page's `next_cursor`.")


class TaskStateQuery(Request):
    user_id: Id
    key: Id
    session_id: Id | None = None


class ClearTaskState(TaskStateQuery):
    expected_version: int | None = Field(
        None, ge=1, description="Delete only this version; another is a 412."
    )
