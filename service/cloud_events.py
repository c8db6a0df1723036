"""Lets `POST /v1/events` take CloudEvents 1.0, by turning them into its own body before it reads it."""

from typing import Any
from urllib.parse import unquote

import orjson
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mnemolog.schemas.cloud_events import event_id, fields_of, read_data, read_json
from mnemolog.schemas.errors import InvalidRequest

STRUCTURED = "application/cloudevents+json"
BATCH = "application/cloudevents-batch+json"


class CloudEvents:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and scope["path"] == "/v1/events":
            request = Request(scope, receive)
            media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
            if media_type in (STRUCTURED, BATCH) or "ce-specversion" in request.headers:
                clouds = await _read(request, media_type)
                events = [fields_of(each, n) for n, each in enumerate(clouds)]
                request.state.former_ids = {event_id(each): each["id"] for each in clouds}
                options = {k: v for k, v in request.query_params.items() if k in ("wait", "timeout")}
                receive = _replaying(orjson.dumps({"events": events, **options}), receive)
        await self._app(scope, receive, send)


async def _read(request: Request, media_type: str) -> list[Any]:
    body = await request.body()
    if media_type not in (STRUCTURED, BATCH):
        named = {name[3:]: unquote(value) for name, value in request.headers.items() if name[:3] == "ce-"}
        return [named | {"data": read_data(body)}]
    found = read_json(body)
    if media_type == BATCH and not isinstance(found, list):
        raise InvalidRequest("A batch of CloudEvents must be a JSON list.")
    return found if media_type == BATCH else [found]


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
