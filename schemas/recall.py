"""A recall and its answer; and a tenant's own labelled questions, with how recall scored on them."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from mnemolog.schemas.event import Moment, Zone
from mnemolog.schemas.fields import Answer, Id, JsonObject, Request, Share, Text
from mnemolog.schemas.memory import Memory, TimeAnchor

MAX_TOP_K = 200
MAX_SUBJECTS = 50

Level = Literal["L1", "L2", "L3"]


class RecallRequest(Request):
    """An option that is left out follows the tenant's policy."""

    user_id: Id | None = Field(None, description="Whose memories to search.")
    user_ids: Annotated[list[Id], Field(min_length=1, max_length=MAX_SUBJECTS)] | None = Field(
        None, description="Several users or things, instead of `user_id`."
    )
    query: Text = Field(description="A question, or the user's last words.")
    top_k: Annotated[StrictInt, Field(ge=1, le=MAX_TOP_K)] = Field(10, description="The most to return.")
    session_id: Id | None = Field(None, description="The conversation session, for its recent turns.")
    as_of: Moment | None = Field(None, description="Search what was true at this time.")
    known_at: Moment | None = Field(None, description="Search what the service knew at this time.")
    max_tokens: Annotated[StrictInt, Field(ge=0, le=1_000_000)] | None = Field(
        None, description="The budget of `context`. 0 leaves it empty."
    )
    filters: JsonObject | None = Field(None, description="Conditions that every result meets.")
    show_ids: bool = Field(
        False, description="Label each line of `context` with its memory's id and version."
    )
    explain: bool = Field(False, description="Give each score's parts, and the path taken.")
    time: Moment | None = Field(None, description="When it is asked, for 'last week'. The default is now.")
    timezone: Zone | None = Field(None, description="The caller's IANA zone, for 'yesterday'.")
    intent: Id | None = Field(None, description="What the query is for. It selects the policy's threshold.")
    threshold: Share | None = Field(None, description="Leave out results that score less.")
    flow: Id | None = Field(None, description="Enter one of the tenant's flows, and preload what it needs.")
    level: Level | None = Field(None, description="Force a level. By default the query decides.")
    include_working: bool = Field(False, description="Search working memories too.")
    include_superseded: bool | None = Field(
        None, description="Search earlier versions too. By default only a question about the past does."
    )
    rerank: bool | None = Field(None, description="Rescore the best results with the cross-encoder.")
    rewrite: bool | None = Field(None, description="Let the configured model rewrite the query first.")
    summarize: bool = Field(False, description="Let the configured model sum up the results.")
    cache: bool = Field(True, description="False reads past every cache. The results are the same.")
    timeout: Annotated[float, Field(gt=0, le=120)] | None = Field(
        None, description="Seconds after which it answers without the parts that are still out."
    )

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.user_id is None) == (self.user_ids is None):
            raise ValueError("a recall needs user_id or user_ids, and not both")
        if not self.query.strip() and self.flow is None:
            raise ValueError("query: is empty")
        return self

    @property
    def users(self) -> list[str]:
        """The user ids that it names, each once."""
        return [self.user_id] if self.user_id is not None else list(dict.fromkeys(self.user_ids or ()))


class Step(Answer):
    name: str
    milliseconds: float
    count: int | None = Field(None, description="How many memories it gave.")
    source: str | None = Field(None, description="The store or cache that answered.")


class Trace(Answer):
    """The path that a recall took."""

    level: str = Field(description="`L1` recent turns, `L2` search, or `L3` a flow.")
    steps: list[Step]
    flow: str | None = None
    threshold: float | None = Field(None, description="The threshold that was applied.")
    rewritten: str | None = Field(None, description="The query as the model rewrote it.")
    cues: list[str] = Field(default_factory=list, description="What the query's wording switched on.")
    period: TimeAnchor | None = Field(None, description="The period that the query was taken to name.")


class Recalled(Answer):
    id: str = Field(description="Names this recall in feedback.")
    memories: list[Memory] = Field(
        description="The best first, except that a newer statement goes above one it may replace."
    )
    context: str = Field(description="Ready for a prompt, and fenced as data. Empty if nothing fits.")
    degraded: list[str] = Field(default_factory=list, description="The parts that it had to do without.")
    summary: str | None = Field(None, description="With `summarize`: the model's summary of the results.")
    trace: Trace | None = Field(None, description="With `explain`: the path taken.")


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
