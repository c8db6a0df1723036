"""What upkeep has done and keeps: its report, the overviews and the archive."""

import asyncio
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query

from mnemolog.memory.commands.expire import Restore
from mnemolog.memory.upkeep.quotes import Line, worded
from mnemolog.memory.upkeep.staleness import standing_lines
from mnemolog.perception.guard.verdicts import is_withheld
from mnemolog.schemas.memory import Memory, MemoryPage
from mnemolog.schemas.reads import Clocks
from mnemolog.schemas.record import DIGEST, FINDING, OVERVIEW, Record
from mnemolog.schemas.upkeep import ArchiveQuery, Overview, Overviews, OverviewsQuery, StepCount, UpkeepReport
from mnemolog.service.context import Admin, Auditor, Reader, Wired
from mnemolog.service.reads import get_memory, owner_of
from mnemolog.sinks.postgres.distillations import count_unfinished
from mnemolog.sinks.postgres.upkeep import MemoryReader
from mnemolog.sinks.postgres.upkeep_plans import count_backlog, read_counts

router = APIRouter(prefix="/v1", tags=["Upkeep"])


@router.get("/upkeep")
def get_upkeep(
    auditor: Auditor, context: Wired, days: Annotated[int, Query(ge=1, le=3_660)] = 30
) -> UpkeepReport:
    """What upkeep has done to the tenant's memories in the last days, and what it has yet to do."""
    tenant, now = auditor.tenant, context.stores.policies.now(auditor.tenant)
    with context.stores.database.connection() as connection:
        waiting, failing = count_backlog(connection, tenant, now)
        counts = read_counts(connection, tenant, now.date() - timedelta(days=days - 1))
        sessions = count_unfinished(connection, tenant)
    steps = [StepCount(day=day, step=step, count=count) for day, step, count in counts]
    return UpkeepReport(waiting=waiting, failing=failing, distillations=sessions, steps=steps)


@router.get("/overviews")
def list_overviews(query: Annotated[OverviewsQuery, Query()], reader: Reader, context: Wired) -> Overviews:
    """A user's overviews, by person, period and topic. Each line is checked against its source."""
    stores = context.stores
    subject, now = (
        stores.keyring.subjects.find(reader.tenant, query.user_id),
        stores.policies.now(reader.tenant),
    )
    if subject is None:
        return Overviews(overviews=[])
    memories, guard = (
        MemoryReader(stores.database, subject, reader.audiences),
        stores.policies.get(reader.tenant).guard,
    )
    records = [
        record
        for record in memories.derived([OVERVIEW, DIGEST], ["active"])
        if record.status_at(now) == "active"
        and query.by in (None, record.value["by"])
        and (query.name is None or query.name.casefold() == record.value["name"].casefold())
        and not is_withheld(record, guard)
    ]
    sources = {source.id: source for source in memories.by_ids(id for each in records for id in each.origins)}
    standing = [(record, lines) for record in records if (lines := standing_lines(record, sources.get, now))]
    context.audit.saw(
        reader, "overviews", [record.public(subject.user_id, now) for record, _ in standing], query
    )
    overviews = (_overview(record, lines) for record, lines in standing)
    return Overviews(overviews=sorted(overviews, key=lambda each: (each.by, each.name)))


@router.get("/archive")
def list_archived(query: Annotated[ArchiveQuery, Query()], reader: Reader, context: Wired) -> MemoryPage:
    """A user's expired memories, as the archive has them, the newest first."""
    stores = context.stores
    subject = stores.keyring.subjects.find(reader.tenant, query.user_id)
    if subject is None:
        return MemoryPage(memories=[])
    # Postgres says which the caller may see, so a copy that lags behind a deletion is never shown.
    before = int(query.cursor) if query.cursor else None
    expired = MemoryReader(stores.database, subject, reader.audiences).page(["expired"], before, query.limit)
    now = stores.policies.now(reader.tenant)
    copies = (copy for record in expired if (copy := context.archive.get(subject, record.id)) == record)
    memories = [copy.public(subject.user_id, now) for copy in copies if copy and copy.intent != FINDING]
    context.audit.saw(reader, "archive", memories, query)
    return MemoryPage(
        memories=memories, next_cursor=str(expired[-1].number) if len(expired) == query.limit else None
    )


@router.post("/archive/{id}/restore")
async def restore_archived(id: str, admin: Admin, context: Wired) -> Memory:
    """Bring an expired memory back, with its lifetime begun anew."""
    subject = await asyncio.to_thread(owner_of, context.stores, admin, id)
    await context.writes.command(admin, subject, Restore(memory_id=id))
    memory = await asyncio.to_thread(get_memory, context.stores, admin, id, Clocks())
    await asyncio.to_thread(context.audit.saw, admin, "get", [memory])
    return memory


def _overview(record: Record, lines: list[Line]) -> Overview:
    fields = record.value | {"lines": [line._asdict() for line in lines], "folded": record.intent == DIGEST}
    text = worded(record.value["name"], lines)
    return Overview(id=record.id, text=text, updated_at=record.updated_at, **fields)
