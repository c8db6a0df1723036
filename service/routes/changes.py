"""The feed of changes: a page at a time, or pushed as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request
from sse_starlette import EventSourceResponse
from starlette.types import Receive, Scope, Send

from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import MnemologError
from mnemolog.schemas.portability import CURSOR, EVENT_STREAM, Changed, Changes, ChangesQuery
from mnemolog.service.context import Auditor, Context, Wired
from mnemolog.service.problems import problem_document
from mnemolog.sinks.postgres.feed import read_feed
from mnemolog.sinks.postgres.rows import open_record

router = APIRouter(prefix="/v1", tags=["Erasure"])

_PING_SECONDS = 5
# A look at the feed's end checks every user, so a stream waits this many times as long as the last one took.
_PAUSE_FACTOR, _SHORTEST_PAUSE, _LONGEST_PAUSE = 10, 0.2, 3.0


@router.get("/changes", response_model=Changes, responses={200: {"content": {EVENT_STREAM: {}}}})
async def get_changes(
    query: Annotated[ChangesQuery, Query()],
    auditor: Auditor,
    context: Wired,
    request: Request,
    last_event_id: Annotated[str | None, Header(pattern=f"^$|{CURSOR}")] = None,
) -> Changes | EventSourceResponse:
    """The tenant's memories, of any visibility, that changed after a cursor. With none it gives them all.

    With `Accept: text/event-stream` each change is pushed as an event, and `Last-Event-ID` resumes.
    """
    after = int(last_event_id or query.cursor or 0)
    if EVENT_STREAM in request.headers.get("accept", "").lower():
        return _Stream(context, auditor, after, query.limit)
    return await asyncio.to_thread(_page, context, auditor, after, query.limit)


class _Stream(EventSourceResponse):
    def __init__(self, context: Context, auditor: Credential, after: int, limit: int) -> None:
        super().__init__(_events(context, auditor, after, limit), ping=_PING_SECONDS, sep="\n")
        self._counted = context.limits.stream(auditor.tenant)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._counted:
            await super().__call__(scope, receive, send)


async def _events(context: Context, auditor: Credential, after: int, limit: int) -> AsyncIterator[bytes]:
    """Each page is read from Postgres as it is then, so any process can serve or resume a stream."""
    yield b": following\n\n"
    try:
        while True:
            started = time.monotonic()
            page = await asyncio.to_thread(_page, context, auditor, after, limit)
            took, after = time.monotonic() - started, int(page.next_cursor)
            yield "".join(
                f"id: {one.cursor}\ndata: {one.model_dump_json()}\n\n" for one in page.changes
            ).encode()
            # A slow reader is waited for here, with no page in hand that an erasure could overtake.
            yield b""
            if not page.more:
                await asyncio.sleep(min(max(took * _PAUSE_FACTOR, _SHORTEST_PAUSE), _LONGEST_PAUSE))
    except MnemologError as error:
        yield b"event: problem\ndata: %b\n\n" % problem_document(error, error.http_status)


def _page(context: Context, auditor: Credential, after: int, limit: int) -> Changes:
    stores = context.stores
    with stores.database.connection() as connection:
        rows, more = read_feed(connection, auditor.tenant, after, limit)
    stores.keyring.credentials.check(auditor)
    now, changes = stores.policies.now(auditor.tenant), []
    for row in rows:
        cursor = str(row.position)
        if row.number == 0:
            changes.append(Changed(type="erased", subject=row.subject, cursor=cursor))
        elif row.id is not None and (subject := stores.keyring.subjects.by_id(row.subject)):
            record = open_record(subject, row.id, row.version, row.sealed)
            memory = None if record.status == "deleted" else record.public(subject.user_id, now)
            kind = "memory" if memory else "deleted"
            changes.append(
                Changed(type=kind, subject=subject.id, memory_id=row.id, memory=memory, cursor=cursor)
            )
    context.audit.saw(auditor, "changes", [change.memory for change in changes if change.memory])
    return Changes(changes=changes, next_cursor=str(rows[-1].position if rows else after), more=more)
