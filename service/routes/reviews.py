"""The memories that the guard or a processor holds, and the decisions on them."""

import asyncio
import re
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query

from mnemolog.compliance.erasure.request import open_delete
from mnemolog.memory.commands.review import Approve, Reject
from mnemolog.schemas.access import Credential
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.errors import NotFound
from mnemolog.schemas.hold import HELD, Hold
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.record import Record
from mnemolog.schemas.review import Review, Reviews, ReviewsQuery
from mnemolog.schemas.sealing import Subject
from mnemolog.service.approval import preview_approval
from mnemolog.service.context import Admin, Auditor, Context, Wired
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.postgres.memories import owners_of, read_memory
from mnemolog.sinks.postgres.reviews import START, Queue, count_queue, read_queue
from mnemolog.sinks.stores import Stores

router = APIRouter(prefix="/v1/reviews", tags=["Reviews"])

_MICROSECOND = timedelta(microseconds=1)

Expected = Annotated[
    HexId | None, Query(description="The review's `approval.digest`. If the effects have changed: 412.")
]


@router.get("")
def list_reviews(query: Annotated[ReviewsQuery, Query()], auditor: Auditor, context: Wired) -> Reviews:
    """The tenant's pending and quarantined memories, of every visibility, the oldest first."""
    stores, only, after = context.stores, None, START
    if query.user_id is not None and not (
        only := stores.keyring.subjects.find(auditor.tenant, query.user_id)
    ):
        return Reviews(reviews=[], total=0 if query.count else None)
    if query.cursor is not None:
        time, id = query.cursor.split("-")
        after = START[0] + int(time) * _MICROSECOND, id
    statuses: list[str] = [query.status] if query.status else [*HELD]
    queue = Queue(auditor.tenant, only.id if only else None, query.agent, statuses)
    with stores.database.connection() as connection:
        found = read_queue(connection, queue, after, query.limit + 1)
        total = count_queue(connection, queue) if query.count else None
    reviews = [
        _review(stores, subject, rows.open_record(subject, *row[1:]))
        for row in found[: query.limit]
        if (subject := stores.keyring.subjects.by_id(row.subject))
    ]
    _audit(context, auditor, reviews)
    if len(found) <= query.limit or not reviews:
        return Reviews(reviews=reviews, total=total)
    last = reviews[-1].memory
    cursor = f"{(last.created_at - START[0]) // _MICROSECOND}-{last.id}"
    return Reviews(reviews=reviews, next_cursor=cursor, total=total)


@router.get("/{id}")
def get_review(id: str, auditor: Auditor, context: Wired) -> Review:
    """One memory that waits, with all that its approval would change."""
    subject, record = _find(context.stores, auditor, id)
    if record.status not in HELD:
        raise _missing()
    review = _review(context.stores, subject, record)
    review.approval = preview_approval(context.stores, auditor, subject, record)
    _audit(context, auditor, [review])
    return review


@router.post("/{id}/approve")
async def approve(id: str, admin: Admin, context: Wired, expected: Expected = None) -> Outcome:
    """Apply it, as its writer sent it. The outcome names the memory that holds it from now on."""
    subject, record = await asyncio.to_thread(_find, context.stores, admin, id)
    return await _decide(context, admin, subject, Approve.of(record, expected=expected))


@router.post("/{id}/reject")
async def reject(id: str, admin: Admin, context: Wired) -> Outcome:
    """Delete it. The log keeps who decided, and when."""
    subject, _ = await asyncio.to_thread(_find, context.stores, admin, id)
    command = Reject(memory_id=id)
    # In the erasure ledger, as a DELETE is, so that no restore brings it back.
    deletion = await asyncio.to_thread(open_delete, context.stores, admin, subject, command)
    outcome = await _decide(context, admin, subject, command)
    await asyncio.to_thread(context.stores.keyring.ledger.enter, deletion)
    return outcome


async def _decide(
    context: Context, admin: Credential, subject: Subject, command: Approve | Reject
) -> Outcome:
    outcome = await context.writes.command(admin, subject, command)
    action, database = f"review.{command.op}", context.stores.database
    await asyncio.to_thread(record_act, database, admin, action, subject=subject.id, memory=command.memory_id)
    return outcome


def _find(stores: Stores, caller: Credential, id: str) -> tuple[Subject, Record]:
    if re.fullmatch(r"[0-9a-f]{32}", id):
        with stores.database.connection() as connection:
            for owner in owners_of(connection, caller.tenant, id, None, deleted_too=False):
                subject = stores.keyring.subjects.by_id(owner)
                record = subject and read_memory(connection, subject, id, None)
                if subject and record:
                    return subject, record
    raise _missing()


def _missing() -> NotFound:
    return NotFound("No memory with this id waits for review.")


def _review(stores: Stores, subject: Subject, record: Record) -> Review:
    now, hold = stores.policies.now(subject.tenant), record.hold or Hold(rule=record.rule or "", reason="")
    with stores.database.connection() as connection:
        against = [found for id in hold.against if (found := read_memory(connection, subject, id, None))]
    deferred = hold.deferred or {}
    return Review(
        id=record.id,
        status=record.status,
        rule=hold.rule or None,
        reason=hold.reason or None,
        check=hold.check,
        memory=record.public(subject.user_id, now),
        change=deferred.get("event") or deferred.get("patch"),
        against=[other.public(subject.user_id, now) for other in against],
    )


def _audit(context: Context, auditor: Credential, reviews: list[Review]) -> None:
    shown = [memory for one in reviews for memory in (one.memory, *one.against)]
    shown += [e.before for one in reviews if one.approval for e in one.approval.effects if e.before]
    context.audit.saw(auditor, "review", {memory.id: memory for memory in shown}.values())
