"""Recall, the profile, feedback on what it gave, and its score on the tenant's own questions."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict, Unpack

from mnemolog.producers.http.base import OUTAGES, ClientBase
from mnemolog.producers.http.calls.memories import change_headers
from mnemolog.producers.http.plan import Plan, Send, call
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import parse
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.profile import Profile, ProfileQuery
from mnemolog.schemas.recall import (
    Evaluation,
    EvaluationRequest,
    LabelledQuestion,
    Level,
    Recalled,
    RecallRequest,
)
from mnemolog.schemas.writes import Results

# Enough for a tenant whose policy reranks every recall.
_SECONDS_A_QUESTION = 2.0


class RecallFields(TypedDict, total=False):
    """The fields of `RecallRequest`, but for `query`."""

    user_id: str | None
    user_ids: Sequence[str] | None
    top_k: int
    session_id: str | None
    as_of: datetime | str | None
    known_at: datetime | str | None
    max_tokens: int | None
    filters: Mapping[str, Any] | None
    show_ids: bool
    explain: bool
    time: datetime | str | None
    timezone: str | None
    intent: str | None
    threshold: float | None
    flow: str | None
    level: Level | None
    include_working: bool
    include_superseded: bool | None
    rerank: bool | None
    rewrite: bool | None
    summarize: bool
    cache: bool
    timeout: float | None


class RecallCalls(ClientBase):
    @call
    def recall(self, query: str, **options: Unpack[RecallFields]) -> Plan[Recalled]:
        """The memories that bear on `query`, the best first, and a `context` that is ready for a prompt.

        In fail-open mode an outage gives no memories, an empty `id`, and `degraded == ["service"]`.
        """
        request = parse(RecallRequest, {"query": query, **options})
        # A caller who lets the service take longer than the client's time-out means to wait for it.
        timeout = max(self.timeout, request.timeout + 1.0) if request.timeout else None
        try:
            return (yield Send("POST", "/v1/recall", body=request, timeout=timeout)).read(Recalled)
        except OUTAGES as error:
            self._tolerate(error, "memory")
            return Recalled(id="", memories=[], context="", degraded=["service"])

    @call
    def profile(self, user_id: str, *, limit: int = 100, cursor: str | None = None) -> Plan[Profile]:
        """What is currently known of a user. In fail-open mode an outage gives no entries."""
        query = parse(ProfileQuery, {"user_id": user_id, "limit": limit, "cursor": cursor})
        try:
            return (yield Send("GET", "/v1/profile", query=query.model_dump())).read(Profile)
        except OUTAGES as error:
            self._tolerate(error, "memory")
            return Profile(entries=[])

    @call
    def feedback(
        self, recall_id: str, *, used: Sequence[str] = (), wrong: Sequence[str] = (), reply: str | None = None
    ) -> Plan[list[Outcome]]:
        """Say which recalled memories were `used` or `wrong`, or give the agent's `reply` to judge by."""
        if isinstance(used, str) or isinstance(wrong, str):
            raise InvalidRequest("used and wrong must be lists of memory ids")
        if self.fail_open and not recall_id:
            return []
        body = {"recall_id": recall_id, "used": list(used), "wrong": list(wrong), "reply": reply}
        try:
            return (
                (yield Send("POST", "/v1/feedback", body=body, headers=change_headers()))
                .read(Results)
                .results
            )
        except OUTAGES as error:
            self._tolerate(error, "feedback")
            return []

    @call
    def evaluate(
        self,
        questions: Iterable[LabelledQuestion | Mapping[str, Any]],
        *,
        top_k: Sequence[int] | None = None,
        thresholds: Sequence[float] | None = None,
        apply: bool = False,
    ) -> Plan[Evaluation]:
        """Score recall over a grid. With `apply`, write each intent's best threshold into the policy."""
        grid = {name: list(given) for name, given in (("top_k", top_k), ("thresholds", thresholds)) if given}
        request = parse(EvaluationRequest, {"questions": list(questions), "apply": apply, **grid})
        timeout = self.timeout + _SECONDS_A_QUESTION * len(request.questions)
        return (yield Send("POST", "/v1/evaluations", body=request, timeout=timeout)).read(Evaluation)
