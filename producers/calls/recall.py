"""Recall, and feedback on what it gave."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict, Unpack

from mnemolog.producers.calls.group import OUTAGES, Group
from mnemolog.producers.calls.memories import change_headers
from mnemolog.producers.plan import Plan, Send, call
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import parse
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.recall import Level, Recalled, RecallRequest
from mnemolog.schemas.writes import Results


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


class RecallCalls(Group):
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
            self._go_on(error, "memory")
            return Recalled(id="", memories=[], context="", degraded=["service"])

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
            self._go_on(error, "feedback")
            return []
