"""A tenant's own labelled questions, and how recall scored on them."""

from typing import Annotated

from pydantic import Field, StrictInt

from mnemolog.schemas.event import Moment, Zone
from mnemolog.schemas.fields import Answer, Id, JsonObject, Request, Share, Text
from mnemolog.schemas.recall import MAX_TOP_K

MAX_QUESTIONS = 5_000


class LabelledQuestion(Request):
    user_id: Id
    query: Annotated[Text, Field(pattern=r"\S")]
    expected: Annotated[list[Id], Field(max_length=MAX_TOP_K)] = Field(
        description="Event ids, memory ids or keys. An empty list means that nothing should come back."
    )
    intent: Id | None = Field(None, description="Questions with none set the policy's default threshold.")
    filters: JsonObject | None = None
    time: Moment | None = None
    timezone: Zone | None = None


class EvaluationRequest(Request):
    questions: Annotated[list[LabelledQuestion], Field(min_length=1, max_length=MAX_QUESTIONS)]
    top_k: Annotated[
        list[Annotated[StrictInt, Field(ge=1, le=MAX_TOP_K)]], Field(min_length=1, max_length=20)
    ] = Field([1, 3, 5, 10], description="Each intent's threshold is chosen at the largest.")
    thresholds: Annotated[list[Share], Field(min_length=1, max_length=101)] = Field(
        [step / 20 for step in range(20)], description="The thresholds to try."
    )
    apply: bool = Field(False, description="Write the chosen thresholds into the tenant's policy.")


class Cell(Answer):
    """Each measure is a mean over the questions."""

    top_k: int
    threshold: float
    recall: float = Field(description="The share of the expected that came back; 1 if none is expected.")
    precision: float = Field(description="The share of the results that was expected.")
    f1: float


class IntentScores(Answer):
    intent: str | None
    questions: int
    chosen: Cell = Field(description="The threshold with the best F1 at the largest `top_k`.")
    grid: list[Cell]


class Evaluation(Answer):
    intents: list[IntentScores]
    applied: bool
