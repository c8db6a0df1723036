"""Field types and limits that events, memories and requests share."""

import math
from typing import Annotated, Any, Literal, TypeVar

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from mnemolog.schemas.errors import InvalidRequest

MAX_TEXT_CHARS = 200_000
MAX_EVENT_BYTES = 512 * 1024
# With the further bytes of its text's characters. In base64 this still fits Kafka's default limit of 1 MB.
MAX_ENCODED_BYTES = 700 * 1024
MAX_ID_CHARS = 512
MAX_NESTING = 32
MAX_BATCH = 1_000
MAX_FIELDS = 1_000
_WRAPPING_LEVELS = 8

EventType = Literal[
    "message",
    "entity_anchor",
    "intent_confirmation",
    "state_change",
    "value_spike",
    "correction",
    "cross_turn_reference",
    "decision",
]
Kind = Literal["working", "episodic", "semantic"]
Visibility = Literal["agent", "user", "shared", "tenant"]
SpeakerRole = Literal["user", "assistant", "system", "tool"]
Source = Literal["verified", "user", "tool", "inference"]

# The statuses of what waits for a review.
HELD = ("pending", "quarantined")
TRUST: dict[Source, int] = {"verified": 3, "user": 2, "tool": 1, "inference": 1}


def _plain_json(value: Any, depth: int = 0) -> Any:
    """Refuse what JSON cannot carry unchanged."""
    if depth > MAX_NESTING:
        raise ValueError(f"is nested more than {MAX_NESTING} levels deep")
    if isinstance(value, dict):
        for name, item in value.items():
            if not isinstance(name, str):
                raise ValueError("has a key that is not text")
            _plain_json(name)
            _plain_json(item, depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            _plain_json(item, depth + 1)
    elif isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError("holds half of a surrogate pair, which is not valid Unicode") from None
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("holds NaN or an infinity, which JSON does not have")
    elif isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise ValueError("holds an integer beyond 64 bits; send it as text")
    elif value is not None:
        raise ValueError(f"holds a {type(value).__name__}, which is not JSON")
    return value


def _checked(value: Any) -> Any:
    return _plain_json(value)


Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARS)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$")]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS)]
Share = Annotated[float, Field(ge=0, le=1)]
Json = Annotated[Any, AfterValidator(_checked)]
JsonObject = Annotated[dict[str, Any], AfterValidator(_checked)]
# An object of ours, such as a record, that may have a caller's deepest value within it.
Wrapping = Annotated[dict[str, Any], AfterValidator(lambda value: _plain_json(value, -_WRAPPING_LEVELS))]


class Request(BaseModel):
    """What a caller sends: unknown fields are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, allow_inf_nan=False)


class Answer(BaseModel):
    """What the service sends: a client ignores fields that it does not know."""

    model_config = ConfigDict(extra="ignore", hide_input_in_errors=True)


def describe(errors: list[Any]) -> str:
    """Pydantic's errors in one line, with the fields' names and none of their content."""
    parts = []
    for error in errors[:5]:
        path = [str(step) for step in error["loc"]]
        # FastAPI starts with the part of the request. Alone, `query` is a field's name.
        if path == ["body"] or (len(path) > 1 and path[0] in ("body", "query", "path", "header")):
            del path[0]
        if "metadata" in path:
            path = path[: path.index("metadata") + 1]
        name = ".".join(step if step.isascii() and len(step) <= 40 else "?" for step in path)
        message = {
            "extra_forbidden": "is not a known field",
            "string_unicode": "holds half of a surrogate pair, which is not valid Unicode",
        }.get(error["type"], error["msg"].removeprefix("Value error, "))
        parts.append(f"{name}: {message}" if name else message)
    return "; ".join(parts)


Model = TypeVar("Model", bound=BaseModel)


def check_field_count(data: Any) -> None:
    """Before validation, which would build an error for each unknown field."""
    if isinstance(data, dict) and len(data) > MAX_FIELDS:
        raise InvalidRequest(f"it has {len(data):,} fields; the limit is {MAX_FIELDS:,}")


def within_size_limit(encoded: bytes, what: str, text: str | None = None) -> bytes:
    """`encoded` is JSON that holds `text`. Each of its characters counts once, so that any language fits."""
    size, limit = len(encoded), MAX_EVENT_BYTES
    if size > limit and text:
        limit = min(limit + len(orjson.dumps(text)) - 2 - len(text), MAX_ENCODED_BYTES)
    if size > limit:
        raise InvalidRequest(f"{what} is {size} bytes; the limit is {limit}")
    return encoded


def parse(model: type[Model], data: Any) -> Model:
    """Validate `data`, or raise `InvalidRequest` with the cause."""
    check_field_count(data)
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InvalidRequest(describe(error.errors(include_input=False))) from None
