"""A tenant's policy for forgetting, consolidation and distillation. Lifetimes are in `perception`."""

from typing import Annotated

from pydantic import Field

from mnemolog.schemas.event import MAX_TTL_SECONDS
from mnemolog.schemas.fields import Request, Share
from mnemolog.schemas.policy.perception import DAY

Seconds = Annotated[float, Field(gt=0, le=MAX_TTL_SECONDS)]
Count = Annotated[int, Field(ge=1, le=100_000_000)]


class Decay(Request):
    half_life: Seconds | None = Field(
        180 * DAY, description="Seconds without use that halve a memory's importance. Null turns decay off."
    )
    floor: Share = Field(0.25, description="The share of its importance that a memory always keeps.")


class CostControls(Request):
    """Each is off until it is set."""

    dormant_after: Seconds | None = Field(
        None, description="Seconds without use after which a memory leaves Milvus."
    )
    quota: Count | None = Field(
        None, description="Active memories for each user. Past it, the least valuable expire."
    )
    daily_turns: Count | None = Field(
        None, description="Turns for each user and day. Later ones are kept briefly, and folded."
    )
    brief_ttl: Seconds = Field(DAY, description="Seconds that a turn past the daily budget is kept.")


class Consolidation(Request):
    merge: bool = Field(True, description="Whether facts that say the same are merged.")
    contradictions: bool = Field(True, description="Whether facts that conflict are flagged for review.")
    patterns: bool = Field(True, description="Whether repeated episodes are proposed as facts, for review.")
    overviews: bool = Field(True, description="Whether overviews are kept.")
    similarity: Share = Field(0.85, description="The cosine from which two memories are compared at all.")
    repeats: Annotated[int, Field(ge=2, le=100)] = Field(
        3, description="On how many days an episode must occur to be proposed."
    )
    details: Annotated[int, Field(ge=2, le=10_000)] = Field(
        5, description="The fewest memories that get an overview."
    )
    delay: Seconds = Field(
        3_600, description="Seconds after a write at which overviews and patterns are made anew."
    )


class Distillation(Request):
    enabled: bool = Field(True, description="Whether sessions go to the chat model, if there is one.")
    idle: Seconds = Field(1_800, description="Seconds without a turn after which a session counts as over.")
    min_confidence: Share = Field(0.7, description="A fact of which the model is less sure is pending.")


class UpkeepPolicy(Request):
    delete_after: Annotated[float, Field(ge=0, le=MAX_TTL_SECONDS)] = Field(
        90 * DAY, description="Seconds that an expired memory stays in the archive, until it is deleted."
    )
    decay: Decay = Decay()
    costs: CostControls = CostControls()
    consolidation: Consolidation = Consolidation()
    distillation: Distillation = Distillation()
