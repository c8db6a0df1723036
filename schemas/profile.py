"""A user's profile: what is currently known of them, and the tenant's own fields filled in from that."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mnemolog.schemas.fields import MAX_BATCH, Answer, Id, Name, Request


class ProfileField(Request):
    """One of the tenant's own fields. It is null while no current value fits its type."""

    key: Id | None = Field(None, description="The key that holds it; `*` stands for any characters.")
    topic: Name | None = Field(None, description="Or a topic, whose entries about the user are quoted.")
    type: Literal["string", "integer", "number", "boolean", "date", "list"] = Field(
        "string", description="A `list` has every value that matches; any other type has the newest."
    )
    choices: Annotated[tuple[Id, ...], Field(max_length=200)] = Field(
        (), description="The only values that it takes, matched in any letter case."
    )

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.key is None) == (self.topic is None):
            raise ValueError("a profile field needs either a key or a topic")
        if self.type not in ("string", "list") and (self.topic or self.choices):
            raise ValueError("a field with a topic or with choices must be a string or a list")
        return self


class ProfilePolicy(Request):
    fields: Annotated[dict[Name, ProfileField], Field(max_length=100)] = Field(
        {}, description="The tenant's own schema, which `GET /v1/profile` and `context` fill in."
    )


class ProfileQuery(Request):
    user_id: Id
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$", description="The last page's `next_cursor`.")


class ProfileEntry(Answer):
    id: str = Field(description="Its memory's id, by which it can be read, corrected or deleted.")
    topic: str = Field(description="Such as `health`, `home` or `work`.")
    about: str = Field(description="`user`, a speaker's name, `pet`, or a relative such as `mother`.")
    text: str = Field(description="The person's own words, or a checked fact in a fixed wording.")
    key: str | None = Field(None, description="Null for a quotation.")
    value: Any = Field(None, description="The value under the key.")
    confidence: float = Field(description="For a quotation: the probability that it is a lasting statement.")
    time: datetime = Field(description="When it was last said.")
    sources: list[str] = Field(description="The ids of the events that said it.")
    source: str | None = Field(None, description="`verified`, `user`, `tool` or `inference`.")
    agent_id: str | None = Field(None, description="The agent that wrote it.")


class Profile(Answer):
    entries: list[ProfileEntry] = Field(description="Only what is current; the weightiest first.")
    fields: dict[str, Any] = Field(default_factory=dict, description="The tenant's own fields, filled in.")
    next_cursor: str | None = None
