"""Export and import of a person's data."""

import asyncio
from collections.abc import Generator
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from mnemolog.compliance.export_user import export_user
from mnemolog.compliance.import_user import import_part
from mnemolog.schemas.fields import Id
from mnemolog.schemas.portability import MEDIA_TYPE, Imported, ImportRequest
from mnemolog.service.context import Admin, Auditor, Wired

router = APIRouter(prefix="/v1", tags=["Erasure"])


class _ExportResponse(StreamingResponse):
    """Closes its lines also when the caller hangs up."""

    def __init__(self, lines: Generator[bytes, None, None]) -> None:
        super().__init__(lines, media_type=MEDIA_TYPE, headers={"Cache-Control": "no-store"})
        self._lines = lines

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await asyncio.to_thread(self._lines.close)


@router.get(
    "/export",
    name="export_user",
    response_class=StreamingResponse,
    responses={200: {"content": {MEDIA_TYPE: {}}}},
)
def export(user_id: Annotated[Id, Query()], auditor: Auditor, context: Wired) -> StreamingResponse:
    """All of a user's data, of any visibility, as JSON Lines. It is whole if it ends with `end`."""
    lines = export_user(context.stores, context.audit, context.session_state, auditor, user_id)
    return _ExportResponse(lines)


@router.post("/imports")
def import_user(request: ImportRequest, admin: Admin, context: Wired) -> Imported:
    """Load an export into a user who has no memories, with its ids, authors and times."""
    return import_part(context.stores, admin, request)
