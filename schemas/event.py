"""The event: the one thing that agents write."""

import hashlib
import os
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

import orjson
from pydantic import AfterValidator, AwareDatetime, Field, StrictInt, model_validator

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import (
    EventType,
    Id,
    Json,
    JsonObject,
    Kind,
    Name,
    Request,
    Share,
    Source,
    SpeakerRole,
    Text,
    Visibility,
    within_size_limit,
)

RULE_KEY_PREFIX = "~"
MAX_CLOCK_LEAD = timedelta(days=1)
MAX_TTL_SECONDS = 100 * 365 * 86_400


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("is not an IANA time zone such as Asia/Shanghai") from None
    return name


def _sane_year(moment: datetime) -> datetime:
    if not 1000 <= moment.year <= 9000:
        raise ValueError("must lie between the years 1000 and 9000")
    return moment


Zone = Annotated[str, Field(max_length=64), AfterValidator(_known_zone)]
Moment = Annotated[AwareDatetime, AfterValidator(_sane_year)]


def new_id() -> str:
    return os.urandom(16).hex()


class Event(Request):
    """Something said or observed. It needs `text`, or `key` with `value` or `retract`."""

    id: Id = Field(default_factory=new_id, description="Unique per user. A resend with this id is harmless.")
    type: EventType = Field("message", description="`message` is a raw turn, which the pipeline classifies.")
    user_id: Id | None = Field(None, description="Whom it is about. Forbidden with `visibility: tenant`.")
    session_id: Id | None = Field(None, description="The conversation session.")
    time: Moment | None = Field(None, description="When it happened, with an offset. The default is now.")
    timezone: Zone | None = Field(None, description="The user's IANA zone, for words such as 'yesterday'.")
    text: Text | None = Field(None, description="What was said.")
    role: SpeakerRole | None = Field(None, description="Who said it. The default is `user`.")
    speaker: Id | None = Field(None, description="The speaker's name, where several people talk.")
    key: Id | None = Field(None, description="Names one fact. Events with one key are its versions.")
    value: Json = Field(None, description="The fact's value: any JSON, null included.")
    retract: bool = Field(False, description="The fact under `key` no longer holds.")
    expected_version: Annotated[StrictInt, Field(ge=0, lt=2**31)] | None = Field(
        None, description="Compare-and-swap. 0 means that the key must not exist yet."
    )
    kind: Kind | None = Field(None, description="Overrides the kind that the rules choose.")
    entities: Annotated[list[Id], Field(max_length=100)] | None = Field(
        None, description="Names and ids that it mentions, beside those that the rules find."
    )
    intent: Id | None = Field(None, description="A tag to filter by, such as `refund`.")
    urgency: Annotated[int, Field(ge=1, le=5)] | None = Field(None, description="From 1 (low) to 5.")
    importance: Share | None = Field(None, description="Its weight in recall, from 0 to 1.")
    confidence: Share | None = Field(None, description="How sure the writer is, from 0 to 1.")
    source: Source | None = Field(None, description="Where it comes from; no more trusted than the key.")
    visibility: Visibility = Field("user", description="Who may read it.")
    shared_with: Annotated[list[Name], Field(min_length=1, max_length=100)] | None = Field(
        None, description="The agents or groups that may read it, with `visibility: shared`."
    )
    ttl: Annotated[float, Field(gt=0, le=MAX_TTL_SECONDS)] | None = Field(
        None, description="Seconds to live, from when it is stored or last reinforced."
    )
    valid_until: Moment | None = Field(None, description="When it expires, reinforced or not.")
    metadata: JsonObject | None = Field(None, description="The caller's own fields; recall can filter them.")

    @property
    def has_value(self) -> bool:
        """Whether the caller gave a value for the key; null is one."""
        if self.value is not None:
            return True
        return self.key is not None and not self.retract and "value" in self.model_fields_set

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        has_text = bool(self.text and not self.text.isspace())
        if self.key is None:
            if self.has_value or self.retract or self.expected_version is not None:
                raise ValueError("value, retract and expected_version need a key")
            if not has_text:
                raise ValueError("an event needs text, or a key with a value or retract")
        elif self.retract and self.has_value:
            raise ValueError("give value or retract, not both")
        elif not (has_text or self.has_value or self.retract):
            raise ValueError("a key needs a value, text or retract")
        elif self.key.startswith(RULE_KEY_PREFIX):
            raise ValueError(f"keys that start with {RULE_KEY_PREFIX} are reserved for the rules")
        if self.visibility == "tenant" and self.user_id is not None:
            raise ValueError("visibility tenant forbids a user_id")
        if self.visibility != "tenant" and self.user_id is None:
            raise ValueError("an event needs a user_id")
        if (self.visibility == "shared") != (self.shared_with is not None):
            raise ValueError("shared_with and visibility shared go together")
        return self

    def refuse_future(self, now: datetime) -> None:
        """A time far ahead would outrank every later value of its key."""
        if self.time is not None and self.time > now + MAX_CLOCK_LEAD:
            raise InvalidRequest("time: is more than a day in the future")

    def given(self) -> dict[str, Any]:
        """The fields that the caller gave, as JSON values."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        if self.has_value:
            fields.setdefault("value", None)
        return fields

    def encode(self) -> bytes:
        """Canonical JSON: one event gives the same bytes however it was spelled."""
        fields = self.given()
        if self.valid_until is not None:
            fields["valid_until"] = self.valid_until.astimezone(UTC)
        return within_size_limit(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS), "the event", self.text)


def fingerprint(encoded: bytes) -> str:
    """Tells a resend from another event that reuses its id."""
    return hashlib.sha256(encoded).hexdigest()[:32]
