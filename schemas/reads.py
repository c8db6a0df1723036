"""The queries of the routes that read by id, key or page, and the lists of users and sessions."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event import Moment
from mnemolog.schemas.fields import MAX_BATCH, Answer, Id, Request


class Clocks(Request):
    as_of: Moment | None = Field(None, description="What was true at this time.")
    known_at: Moment | None = Field(None, description="What the service knew at this time.")


class MemoriesQuery(Clocks):
    user_id: Id | None = Field(None, description="Whose memories. Give this, or `visibility=tenant`.")
    visibility: str | None = Field(None, pattern="^tenant$", description="For the tenant's own memories.")
    key: Id | None = None
    key_prefix: Id | None = None
    filters: str | None = Field(None, description="As in recall, as JSON text.")
    search: Id | None = Field(
        None, description="Words that must all be in the text, key or value, in any case or accent."
    )
    order: Literal["oldest", "newest"] = Field("oldest", description="By when each was first stored.")
    count: bool = Field(False, description="Give the `total` too. It reads all of the user's memories.")
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$", description="The last page's `next_cursor`.")


Clock = Literal["known_at", "as_of"]


class MomentsQuery(Request):
    user_id: Id | None = Field(None, description="Whose memories. Without it, the tenant's own.")
    clock: Clock = Field("known_at", description="The parameter of `GET /v1/memories` that they are for.")
    limit: int = Field(1_000, ge=2, le=100_000, description="More than this are thinned out evenly.")


class Moments(Answer):
    moments: list[datetime] = Field(description="Oldest first. The first and the last are always there.")
    total: int = Field(description="How many there are, before any thinning.")


class HistoryQuery(Request):
    limit: int | None = Field(None, ge=1, le=MAX_BATCH, description="Unset, the answer has every version.")
    cursor: str | None = Field(
        None,
        pattern=r"^[1-9][0-9]{0,8}$",
        description="The last page's `next_cursor`: the version to start at.",
    )


class TaskStateQuery(Request):
    user_id: Id
    key: Id
    session_id: Id | None = None


class ClearTaskState(TaskStateQuery):
    expected_version: int | None = Field(
        None, ge=1, description="Delete only this version; another is a 412."
    )


class UsersQuery(Request):
    prefix: Id | None = Field(None, description="Only the user ids that start with this.")
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: HexId | None = Field(None, description="The last page's `next_cursor`.")


class User(Answer):
    user_id: str
    memories: int = Field(description="How many are active, of any visibility.")
    last_event_at: datetime | None = Field(description="When the latest event was recorded.")


class Users(Answer):
    users: list[User]
    next_cursor: str | None = None


class SessionsQuery(Request):
    user_id: Id
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = Field(
        None, pattern=r"^-?[0-9]{1,18}_[0-9]{1,9}$", description="The last page's `next_cursor`."
    )


class Session(Answer):
    session_id: str
    memories: int = Field(description="How many active ones the caller may see.")
    first_at: datetime = Field(description="The `time` of the earliest of them.")
    last_at: datetime = Field(description="That of the latest.")


class Sessions(Answer):
    sessions: list[Session]
    next_cursor: str | None = None
