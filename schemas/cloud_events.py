"""From a CloudEvent, version 1.0, to the fields of an event: the same over HTTP and from a topic."""

import base64
import hashlib
from contextlib import suppress
from typing import Any, get_args

import orjson

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import MAX_ID_CHARS, EventType


def fields_of(cloud: Any, place: int) -> Any:
    """`data` is an event's fields, or its text. The attributes fill in the fields that it lacks."""
    if not isinstance(cloud, dict) or cloud.get("specversion") != "1.0":
        raise InvalidRequest(f'CloudEvent {place}: must be an object with specversion "1.0"')
    for name in ("id", "source", "type"):
        if not isinstance(cloud.get(name), str) or not cloud[name]:
            raise InvalidRequest(f"CloudEvent {place}: lacks {name}")
    data = cloud.get("data")
    if "data_base64" in cloud:
        try:
            data = read_data(base64.b64decode(cloud["data_base64"], validate=True))
        except (TypeError, ValueError):
            raise InvalidRequest(f"CloudEvent {place}: data_base64 is not JSON or text in base64") from None
    fields = data if isinstance(data, dict) else {"text": data}
    attributes = {"id": event_id(cloud), "user_id": cloud.get("subject"), "time": cloud.get("time")}
    if (kind := cloud["type"].rpartition(".")[2]) in get_args(EventType):
        attributes["type"] = kind
    return {name: value for name, value in attributes.items() if value is not None} | fields


def event_id(cloud: dict[str, Any]) -> str:
    """An id is unique only within its source. `#` parts them, as it would in a URI."""
    id = f"{cloud['source'].replace('%', '%25').replace('#', '%23')}#{cloud['id']}"
    return id if len(id) <= MAX_ID_CHARS else hashlib.sha256(ascii(id).encode()).hexdigest()


def read_data(raw: bytes) -> Any:
    if raw.lstrip().startswith(b"{"):
        return read_json(raw)
    with suppress(orjson.JSONDecodeError):
        if isinstance(text := orjson.loads(raw), str):
            return text
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise InvalidRequest("A CloudEvent's data must be JSON, or text in UTF-8.") from None


def read_json(raw: bytes) -> Any:
    try:
        found = orjson.loads(raw)
        orjson.dumps([[found]])  # it writes less deeply than it reads
    except orjson.JSONDecodeError as error:
        raise InvalidRequest(f"The body is not JSON (at character {error.pos}).") from None
    except orjson.JSONEncodeError:
        raise InvalidRequest("The body is nested too deeply.") from None
    return found
