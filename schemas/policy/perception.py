"""A tenant's perception policy: what is worth keeping, for how long, and in the tenant's own words."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from mnemolog.schemas.event import MAX_TTL_SECONDS, RULE_KEY_PREFIX, Zone
from mnemolog.schemas.fields import EventType, Id, Kind, Name, Request, Share

DAY = 86_400.0
# RE2 takes time in proportion to the text and to the compiled pattern, so the pattern is capped.
MAX_PATTERN_PROGRAM = 5_000


def _linear_pattern(pattern: str) -> str:
    import re2  # a server's library; an agent that only imports the schemas does not need it

    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error:
        raise ValueError("is not an RE2 pattern (RE2 has no look-around and no back-references)") from None
    if compiled.programsize > MAX_PATTERN_PROGRAM:
        raise ValueError("is too large once compiled; use smaller repeat counts")
    if compiled.search("") is not None:
        raise ValueError("matches empty text, so it would fire on every turn")
    return pattern


def _callers_key(key: str) -> str:
    if key.startswith(RULE_KEY_PREFIX):
        raise ValueError(f"keys that start with {RULE_KEY_PREFIX} are reserved for the built-in rules")
    return key


Pattern = Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_linear_pattern)]
Phrase = Annotated[str, Field(min_length=1, max_length=100, pattern=r"\S")]
Phrases = Annotated[tuple[Phrase, ...], Field(max_length=500)]
OwnKey = Annotated[Id, AfterValidator(_callers_key)]
Lifetime = Annotated[float, Field(gt=0, le=MAX_TTL_SECONDS)] | Literal["forever"]


class Treatment(Request):
    """How memories of one type are kept. A field that is left out keeps its default."""

    importance: Share | None = Field(None, description="Their weight in recall.")
    kind: Kind | None = Field(None, description="Their kind.")
    ttl: Lifetime | None = Field(None, description="The most seconds to live, in place of their kind's.")


class Lifetimes(Request):
    """The most seconds to live by kind, from when a memory is stored or last reinforced."""

    working: Lifetime = "forever"
    episodic: Lifetime = "forever"
    semantic: Lifetime = "forever"


class EntityPattern(Request):
    name: Name = Field(description="What such a thing is called, such as `policy`.")
    pattern: Pattern = Field(description="Matches its id; the first group is the id, if there is one.")


class TenantRule(Request):
    """Fires on a turn that holds one of `phrases` or matches `pattern`, ahead of the built-in rules."""

    name: Name = Field(description="Outcomes name it as `tenant:NAME`.")
    phrases: Phrases = Field((), description="Words to look for, in any letter case.")
    pattern: Pattern | None = Field(None, description="An RE2 pattern.")
    type: EventType | Literal["ignored"] | None = Field(None, description="What the turn becomes.")
    intent: Id | None = Field(None, description="The turn's intent tag.")
    urgency: Annotated[int, Field(ge=1, le=5)] | None = Field(None, description="The turn's urgency.")
    key: OwnKey | None = Field(None, description="The pattern's first group becomes this key's value.")

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if bool(self.phrases) == (self.pattern is not None):
            raise ValueError("a rule needs either phrases or a pattern")
        if not (self.type or self.intent or self.urgency or self.key):
            raise ValueError("a rule needs a type, an intent, an urgency or a key")
        return self


class Limit(Request):
    """A reading outside these bounds is a spike."""

    key: Id = Field(description="A key, in which `*` stands for any characters.")
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a limit needs min or max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class PerceptionPolicy(Request):
    types: dict[EventType, Treatment] = Field({}, description="Weight, kind and lifetime by type.")
    lifetimes: Lifetimes = Lifetimes()
    plain_turns: Literal["keep", "day", "drop"] = Field(
        "keep", description="Turns that fire no trigger and state no fact: kept, kept 24 hours, or ignored."
    )
    reader: bool = Field(True, description="Whether the learned reader quotes lasting statements from turns.")
    timezone: Zone | None = Field(None, description="For events with no zone, in place of their offset.")
    entities: Annotated[tuple[EntityPattern, ...], Field(max_length=50)] = Field(
        (), description="The tenant's own kinds of id."
    )
    vocabulary: Annotated[dict[Phrase, Phrases], Field(max_length=500)] = Field(
        {}, description="Terms, each with its other names. A turn that uses any gets the term as an entity."
    )
    rules: Annotated[tuple[TenantRule, ...], Field(max_length=50)] = Field(
        (), description="The tenant's own rules, in order."
    )
    keys: Annotated[dict[Id, OwnKey], Field(max_length=500)] = Field(
        {}, description="Stores extracted facts under the tenant's keys: `~user/home` to `profile/city`."
    )
    limits: Annotated[tuple[Limit, ...], Field(max_length=200)] = Field(
        (), description="Set limits for readings."
    )
    spike_deviations: Annotated[float, Field(gt=0)] = Field(
        4.0, description="How many standard deviations from the recent mean make a spike."
    )
