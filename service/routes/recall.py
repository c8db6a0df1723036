"""Recall."""

import asyncio

from fastapi import APIRouter, Response

from mnemolog.schemas.recall import Recalled, RecallRequest
from mnemolog.service.context import Reader, Wired

router = APIRouter(prefix="/v1", tags=["Recall"])


@router.post("/recall", response_model=Recalled)
async def recall(request: RecallRequest, reader: Reader, context: Wired) -> Response:
    """Find the memories that bear on a query, and write them as a context for a prompt."""
    answer = await asyncio.to_thread(context.recall.recall, reader, request)
    return Response(answer.model_dump_json(), media_type="application/json")
