"""Lets `POST /v1/events` take CloudEvents 1.0, by turning them into its own body before it reads it."""

import base64
from contextlib import suppress
from typing import Any, get_args
from urllib.parse import unquote

import orjson
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import EventType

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
                events = [_event(each, n) for n, each in enumerate(await _read(request, media_type))]
                options = {k: v for k, v in request.query_params.items() if k in ("wait", "timeout")}
                receive = _replaying(orjson.dumps({"events": events, **options}), receive)
        await self._app(scope, receive, send)


async def _read(request: Request, media_type: str) -> list[Any]:
    body = await request.body()
    if media_type not in (STRUCTURED, BATCH):
        named = {name[3:]: unquote(value) for name, value in request.headers.items() if name[:3] == "ce-"}
        return [named | {"data": _data(body)}]
    found = _json(body)
    if media_type == BATCH and not isinstance(found, list):
        raise InvalidRequest("A batch of CloudEvents must be a JSON list.")
    return found if media_type == BATCH else [found]


def _event(cloud: Any, place: int) -> Any:
    """`data` is an event's fields, or its text. The attributes fill in the fields that it lacks."""
    if not isinstance(cloud, dict) or cloud.get("specversion") != "1.0":
        raise InvalidRequest(f'CloudEvent {place}: must be an object with specversion "1.0"')
    for name in ("id", "source", "type"):
        if not isinstance(cloud.get(name), str) or not cloud[name]:
            raise InvalidRequest(f"CloudEvent {place}: lacks {name}")
    data = cloud.get("data")
    if "data_base64" in cloud:
        try:
            data = _data(base64.b64decode(cloud["data_base64"], validate=True))
        except (TypeError, ValueError):
            raise InvalidRequest(f"CloudEvent {place}: data_base64 is not JSON or text in base64") from None
    fields = data if isinstance(data, dict) else {"text": data}
    attributes = {"id": cloud["id"], "user_id": cloud.get("subject"), "time": cloud.get("time")}
    if (kind := cloud["type"].rpartition(".")[2]) in get_args(EventType):
        attributes["type"] = kind
    return {name: value for name, value in attributes.items() if value is not None} | fields


def _data(raw: bytes) -> Any:
    if raw.lstrip().startswith(b"{"):
        return _json(raw)
    with suppress(orjson.JSONDecodeError):
        if isinstance(text := orjson.loads(raw), str):
            return text
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise InvalidRequest("A CloudEvent's data must be JSON, or text in UTF-8.") from None


def _json(raw: bytes) -> Any:
    try:
        found = orjson.loads(raw)
        orjson.dumps([[found]])  # it writes less deeply than it reads
    except orjson.JSONDecodeError as error:
        raise InvalidRequest(f"The body is not JSON (at character {error.pos}).") from None
    except orjson.JSONEncodeError:
        raise InvalidRequest("The body is nested too deeply.") from None
    return found


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
