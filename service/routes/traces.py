"""Taking in OpenTelemetry's traces."""

import asyncio
import logging
from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from mnemolog.schemas.fields import Id
from mnemolog.service.context import Wired, Writer
from mnemolog.service.traces import otlp
from mnemolog.service.traces.intake import take_in
from mnemolog.sinks import metrics

router = APIRouter(prefix="/v1", tags=["Events"])

logger = logging.getLogger(__name__)

_BODIES = {otlp.JSON: {"schema": {"type": "object"}}, otlp.PROTOBUF: {}}


@router.post(
    "/traces",
    response_class=Response,
    responses={200: {"content": _BODIES}},
    openapi_extra={"requestBody": {"required": True, "content": _BODIES}},
)
async def send_traces(
    request: Request,
    writer: Writer,
    context: Wired,
    user_id: Annotated[Id | None, Query(description="The user of spans that name none.")] = None,
) -> Response:
    """OTLP over HTTP, as JSON or protobuf. The messages in GenAI spans become events, each once."""
    media_type = otlp.PROTOBUF if "protobuf" in request.headers.get("content-type", "").lower() else otlp.JSON
    body, encoding = await request.body(), request.headers.get("content-encoding", "identity").lower()
    export = await asyncio.to_thread(otlp.read_export, body, media_type, encoding)
    intake = await asyncio.to_thread(take_in, context.stores, writer, export, user_id)
    if intake.events:
        context.limits.count_events(writer.tenant, len(intake.events))
        await context.writes.events(writer, intake.events, wait=0)
    causes = "; ".join(f"{count} span(s): {cause}" for cause, count in Counter(intake.faults).most_common(3))
    if causes:
        metrics.rejected_spans.inc(len(intake.faults))
        # Most exporters do not show the answer.
        logger.warning("Spans of the tenant %s were rejected. %s", writer.tenant, causes)
    return Response(otlp.write_answer(len(intake.faults), causes, media_type), media_type=media_type)
