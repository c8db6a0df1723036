"""What callers report about a recall."""

import asyncio

from fastapi import APIRouter

from mnemolog.language.terms import terms
from mnemolog.memory.commands.usage import GiveFeedback
from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import InvalidRequest, NotFound
from mnemolog.schemas.event import fingerprint
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject
from mnemolog.schemas.writes import FeedbackRequest, Results
from mnemolog.service.context import Context, Wired, Writer
from mnemolog.sinks import metrics
from mnemolog.sinks.postgres.memories import read_memory
from mnemolog.sinks.postgres.reads import Seen, find_read, note_feedback, open_seen

router = APIRouter(prefix="/v1", tags=["Recall"])

# A reply draws on a memory if it has this share of the memory's terms, less those of the query.
_USED_SHARE = 0.5


@router.post("/feedback")
async def give_feedback(request: FeedbackRequest, writer: Writer, context: Wired) -> Results:
    """Say which of a recall's memories were used or wrong. That moves their weight; a repeat does not."""
    commands = await asyncio.to_thread(_commands, context, writer, request)
    return Results(results=[await context.writes.command(writer, *each) for each in commands])


def _commands(
    context: Context, writer: Credential, request: FeedbackRequest
) -> list[tuple[Subject, GiveFeedback]]:
    reads = _find(context, writer, request.recall_id)
    if not {*request.used, *request.wrong} <= {id for _, seen in reads for id, _ in seen.versions}:
        raise InvalidRequest("used and wrong may name only memories that this recall returned")
    commands, useful = [], False
    with context.stores.database.connection() as connection:
        for subject, seen in reads:
            returned = [id for id, _ in seen.versions]
            wrong = tuple(id for id in returned if id in request.wrong)
            used = set(request.used)
            if request.reply:
                said, asked = set(terms(request.reply)), set(terms(seen.request.get("query", "")))
                records = (read_memory(connection, subject, id, writer.audiences) for id in returned)
                used.update(record.id for record in records if record and _uses(said, asked, record))
            helped = tuple(id for id in returned if id in used and id not in wrong)
            useful |= bool(helped)
            note_feedback(connection, subject.id, request.recall_id, len(helped), len(wrong))
            # One user's feedback does not reweigh the memories that all of the tenant's users get.
            if subject.user_id is not None:
                id = "feedback/" + fingerprint(repr((request.recall_id, helped, wrong)).encode())
                commands.append(
                    (subject, GiveFeedback(id=id, recall_id=request.recall_id, used=helped, wrong=wrong))
                )
    metrics.feedback.labels("wrong" if request.wrong else "useful" if useful else "unused").inc()
    return commands


def _find(context: Context, writer: Credential, recall_id: str) -> list[tuple[Subject, Seen]]:
    with context.stores.database.connection() as connection:
        found = find_read(connection, writer.tenant, recall_id)
    if subjects := [subject for id in found if (subject := context.stores.keyring.subjects.by_id(id))]:
        return [(subject, open_seen(subject, recall_id, found[subject.id])) for subject in subjects]
    raise NotFound("There is no such recall, or it was of a user with no memories.")


def _uses(said: set[str], asked: set[str], record: Record) -> bool:
    own = set(terms(record.fact.object if record.fact else record.text)) - asked
    return bool(own) and len(own & said) >= _USED_SHARE * len(own)
