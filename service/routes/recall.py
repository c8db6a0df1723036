"""Recall."""

import asyncio

from fastapi import APIRouter, Response

from mnemolog.schemas.access import Credential
from mnemolog.schemas.recall import Recalled, RecallRequest
from mnemolog.service.context import Context, Reader, Wired
from mnemolog.sinks.postgres.subjects import read_subjects

router = APIRouter(prefix="/v1", tags=["Recall"])


@router.post("/recall", response_model=Recalled)
async def recall(request: RecallRequest, reader: Reader, context: Wired) -> Response:
    """Find the memories that bear on a query, and write them as a context for a prompt."""
    answer = await asyncio.to_thread(_recall, context, reader, request)
    return Response(answer.model_dump_json(), media_type="application/json")


def _recall(context: Context, reader: Credential, request: RecallRequest) -> Recalled:
    """One that may send a user's text to the chat model is stopped by an erasure, which also waits for it."""
    stores, rewrite = context.stores, request.rewrite
    if not (
        request.summarize
        or (stores.policies.get(reader.tenant).recall.rewrite if rewrite is None else rewrite)
    ):
        return context.recall.recall(reader, request)
    subjects = (stores.keyring.subjects.find(reader.tenant, user) for user in (*request.users, None))
    with stores.database.connection() as connection:
        rows = read_subjects(connection, [subject.id for subject in subjects if subject])
    with stores.in_flight.to_model([row for row in rows.values() if not row.fenced_at]):
        return context.recall.recall(reader, request)
