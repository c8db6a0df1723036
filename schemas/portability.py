"""The export of all that is held about a person, its import, and the feed of changes."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field

from mnemolog.schemas.envelope import HexId, Token
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import Moment
from mnemolog.schemas.fields import MAX_BATCH, Answer, Id, Request, Wrapping
from mnemolog.schemas.memory import Memory

FORMAT = "mnemolog.export"
VERSION = 1
EVENT_STREAM = "text/event-stream"
CURSOR = r"^[0-9]{1,18}$"
MEDIA_TYPE = "application/x-ndjson"
PART_BYTES = 4 * 1024 * 1024
MAX_LINE_BYTES = 15 * 1024 * 1024  # so that one fits a request

Count = Annotated[int, Field(ge=1, lt=2**31)]


class Header(Answer):
    """An export's first line. Its last is `{"type": "end", "lines": N}`, which counts those before it."""

    format: str = FORMAT
    version: int = VERSION
    type: Literal["header"] = "header"
    id: HexId
    tenant: str
    user_id: str | None = Field(description="Null if nothing is held.")
    exported_at: datetime


class ExportedChange(Answer):
    action: Token = Field(description="Such as `created`, `updated`, `reinforced` or `deleted`.")
    memory_id: HexId
    number: Count
    version: Count
    record: Wrapping | None = Field(description="The memory as the event left it; null if deleted since.")


class EventLine(Answer):
    """One entry of the user's log. Together they are every memory's history."""

    type: Literal["event"]
    id: Id | None = Field(description="Null if its content was not kept, or was deleted.")
    recorded_at: Moment
    agent_id: Token
    op: Token = Field(description="`event`, or the name of a command such as `patch`.")
    emitted_at: Moment | None = None
    event: Wrapping | None = None
    command: Wrapping | None = None
    outcome: Wrapping
    changes: list[ExportedChange]


class ReadLine(Answer):
    """Who read, what they asked, and which versions came back."""

    type: Literal["read"]
    id: HexId
    time: Moment
    agent_id: Token
    op: Token
    request: Wrapping
    versions: list[tuple[HexId, int]]


class MoreLine(Answer):
    """The next `changes` of an event, or `versions` of a read, whose line would be too long."""

    type: Literal["event", "read"]
    continues: Literal[True]
    changes: list[ExportedChange] = Field(default_factory=list)
    versions: list[tuple[HexId, int]] = Field(default_factory=list)


def short_lines(fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """An `event` or a `read` line, as one with the start of its list and those that continue it."""
    name = "changes" if fields["type"] == "event" else "versions"
    if not isinstance(fields.get(name), list):
        raise InvalidRequest(f"export: a line of over {MAX_LINE_BYTES >> 20} MB has no `{name}`")
    line: dict[str, Any] = fields | {name: []}
    size = 0
    for item in fields[name]:
        if (size := size + (more := len(orjson.dumps(item)))) > PART_BYTES:
            yield line
            line, size = {"type": fields["type"], "continues": True, name: []}, more
        line[name].append(item)
    yield line


class ImportRequest(Request):
    """One part of an export. Nothing takes effect until the last, and then all of it does."""

    user_id: Id
    id: HexId = Field(description="From the export's header. It makes a repeat harmless.")
    part: int = Field(0, ge=0, lt=100_000, description="Counts from 0.")
    last: bool = True
    lines: list[dict[str, Any]] = Field(description="The export's `event` and `read` lines, in order.")


class Imported(Answer):
    status: str = Field(description="`staged`, then `imported`; or `repeated` if it had been already.")
    memories: int = 0
    events: int = 0
    reads: int = 0


class ChangesQuery(Request):
    cursor: str | None = Field(None, pattern=CURSOR, description="The last `next_cursor`.")
    limit: int = Field(200, ge=1, le=MAX_BATCH)


class Changed(Answer):
    type: str = Field(description="`memory` (store it), `deleted` (that memory), or `erased` (the subject).")
    subject: str = Field(description="The user's opaque id, which is all that an `erased` can give.")
    memory_id: str | None = None
    memory: Memory | None = Field(None, description="As it is now.")
    cursor: str = Field(description="Where to go on after this change.")


class Changes(Answer):
    changes: list[Changed]
    next_cursor: str = Field(description="Store it with the changes. It never expires.")
    more: bool = Field(description="Whether to ask again at once.")
