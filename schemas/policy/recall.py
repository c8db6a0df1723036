"""A tenant's recall policy."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from mnemolog.schemas.fields import Id, JsonObject, Name, Request, Share
from mnemolog.schemas.filters import parse_filter

Ids = Annotated[list[Id], Field(max_length=100)]


class Flow(Request):
    """A task that always needs the same memories. A memory that meets any of the three needs is preloaded."""

    triggers: Ids = Field([], description="A query that has every word of one of these enters the flow.")
    keys: Ids = Field([], description="It needs the memories under these keys.")
    key_prefixes: Ids = Field([], description="It needs those whose keys start like this.")
    filters: JsonObject | None = Field(None, description="It needs those that pass this filter.")
    limit: Annotated[int, Field(ge=1, le=200)] = Field(20, description="The most to preload; the newest win.")

    @model_validator(mode="after")
    def _needs_something(self) -> Self:
        parse_filter(self.filters)
        if not (self.keys or self.key_prefixes or self.filters):
            raise ValueError("a flow needs keys, key_prefixes or filters")
        return self


class RecallPolicy(Request):
    threshold: Share = Field(0.0, description="Results that score less are left out.")
    thresholds: Annotated[dict[Id, Share], Field(max_length=1_000)] = Field(
        {}, description="The threshold for each `intent` of a recall. `mnemolog evaluate` writes these."
    )
    max_tokens: Annotated[int, Field(ge=0, le=1_000_000)] = Field(
        2_000, description="The budget of `context`."
    )
    profile_size: Annotated[int, Field(ge=0, le=100)] = Field(
        8, description="Facts in the context's profile."
    )
    timeout: Annotated[float, Field(gt=0, le=120)] = Field(
        1.0, description="Seconds to wait for the embedder, Milvus and Valkey."
    )
    model_timeout: Annotated[float, Field(gt=0, le=120)] = Field(
        8.0, description="Seconds more, for a recall that uses the reranker or the chat model."
    )
    rerank: bool = Field(False, description="Whether a recall that does not say is reranked.")
    rewrite: bool = Field(False, description="Whether a recall that does not say has its query rewritten.")
    use_vectors: bool = Field(True, description="False turns vector search off.")
    use_reranker: bool = Field(True, description="False turns the reranker off, whatever a recall asks.")
    use_model: bool = Field(
        True,
        description="False turns rewriting and summaries off. It is also the default of `chat.enabled`.",
    )
    flows: Annotated[dict[Name, Flow], Field(max_length=100)] = Field({}, description="By name.")
