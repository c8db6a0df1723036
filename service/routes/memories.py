"""Reading, changing and deleting memories by id, and listing them."""

import asyncio
import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse

from mnemolog.compliance.erasure.request import open_delete
from mnemolog.memory.commands.delete import DeleteMemory
from mnemolog.memory.commands.patch import PatchMemory
from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import InvalidRequest, NotPermitted
from mnemolog.schemas.event import new_id
from mnemolog.schemas.memory import History, Memory, MemoryPage
from mnemolog.schemas.reads import Clocks, HistoryQuery, MemoriesQuery
from mnemolog.schemas.sealing import Subject
from mnemolog.schemas.writes import Patch
from mnemolog.service import reads
from mnemolog.service.context import Context, Reader, Wired, Writer

router = APIRouter(prefix="/v1/memories", tags=["Memories"])

_VERSIONS_AT_ONCE = 200
_HELD = {"model": Memory, "description": "The change waits for review, as this new memory"}

IfMatch = Annotated[str | None, Header(description='The version that must be current, as in `"3"`.')]
Idempotency = Annotated[str | None, Header(max_length=200, description="Makes a retry harmless.")]


@router.get("")
def list_memories(query: Annotated[MemoriesQuery, Query()], reader: Reader, context: Wired) -> MemoryPage:
    """A user's active memories, by default the oldest first. A filter on `status` reaches the others."""
    page = reads.list_memories(context.stores, reader, query)
    context.audit.saw(reader, "list", page.memories, query)
    return page


@router.get("/{id}", response_model=Memory, responses={304: {"description": "Not modified"}})
def get_memory(
    id: str,
    clocks: Annotated[Clocks, Query()],
    reader: Reader,
    context: Wired,
    if_none_match: Annotated[str | None, Header()] = None,
) -> Response:
    """One memory. `ETag` carries its version."""
    memory = reads.get_memory(context.stores, reader, id, clocks)
    context.audit.saw(reader, "get", [memory], clocks)
    if if_none_match == f'"{memory.version}"' and reads.is_as_written(context.stores, reader, memory):
        return Response(status_code=304, headers={"ETag": if_none_match})
    return with_etag(memory)


@router.patch("/{id}", response_model=Memory, responses={202: _HELD})
async def update_memory(
    id: str,
    patch: Patch,
    writer: Writer,
    context: Wired,
    if_match: IfMatch = None,
    idempotency_key: Idempotency = None,
) -> Response:
    """Make a new version. With `If-Match`, a stale version is a 412."""
    subject = await _writable(context, writer, id)
    command = PatchMemory(
        id=idempotency_key or new_id(), memory_id=id, expected_version=_expected(if_match), patch=patch
    )
    outcome = await context.writes.command(writer, subject, command)
    memory = await asyncio.to_thread(reads.left_by, context.stores, subject, outcome)
    # A patch of one field is answered with all of them.
    await asyncio.to_thread(context.audit.saw, writer, "get", [memory])
    if outcome.status in ("pending", "quarantined"):
        return Response(memory.model_dump_json(), 202, media_type="application/json")
    return with_etag(memory)


@router.delete("/{id}", status_code=204)
async def delete_memory(
    id: str, writer: Writer, context: Wired, if_match: IfMatch = None, idempotency_key: Idempotency = None
) -> None:
    """Delete a memory with its history, and what was derived from it alone."""
    subject = await _writable(context, writer, id, deleted_too=idempotency_key is not None)
    command = DeleteMemory(id=idempotency_key or new_id(), memory_id=id, expected_version=_expected(if_match))
    deletion = await asyncio.to_thread(open_delete, context.stores, writer, subject, command)
    outcome = await context.writes.command(writer, subject, command)
    if any((each.id, each.action) == (id, "deleted") for each in outcome.memories):
        await asyncio.to_thread(context.stores.keyring.ledger.enter, deletion)


@router.get("/{id}/history", response_model=History)
def get_history(id: str, query: Annotated[HistoryQuery, Query()], reader: Reader, context: Wired) -> Response:
    """The versions, oldest first, each with the event and the agent behind it. `limit` pages them."""
    read, first = partial(reads.get_history, context.stores, reader, id), int(query.cursor or 1)
    page, last = read(first, query.limit or _VERSIONS_AT_ONCE)
    if query.limit or page.next_cursor is None:
        context.audit.saw(reader, "history", page.versions)
        return Response(page.model_dump_json(), media_type="application/json")
    user_id = page.versions[0].user_id
    context.audit.saw_versions(reader, "history", ((user_id, id, each) for each in range(first, last + 1)))

    def pieces() -> Iterator[str]:
        """So that a long history is never in memory whole. A deletion meanwhile cuts the answer off."""
        yield '{"versions":[' + ",".join(each.model_dump_json() for each in page.versions)
        for start in range(first + _VERSIONS_AT_ONCE, last + 1, _VERSIONS_AT_ONCE):
            later, _ = read(start, min(_VERSIONS_AT_ONCE, last + 1 - start))
            yield "".join(f",{each.model_dump_json()}" for each in later.versions)
        yield '],"next_cursor":null}'

    return StreamingResponse(pieces(), media_type="application/json")


def with_etag(memory: Memory) -> Response:
    headers = {"ETag": f'"{memory.version}"'}
    return Response(memory.model_dump_json(), headers=headers, media_type="application/json")


async def _writable(context: Context, writer: Credential, id: str, *, deleted_too: bool = False) -> Subject:
    subject = await asyncio.to_thread(reads.owner_of, context.stores, writer, id, deleted_too=deleted_too)
    if subject.user_id is None and not writer.may("administer"):
        raise NotPermitted("Only an admin's key may change the tenant's own memories.")
    return subject


def _expected(if_match: str | None) -> int | None:
    if if_match is None or if_match.strip() == "*":
        return None
    if match := re.fullmatch(r'\s*(?:W/)?"?([0-9]{1,9})"?\s*', if_match):
        return int(match[1])
    raise InvalidRequest('If-Match: give one version, as in "3"')
