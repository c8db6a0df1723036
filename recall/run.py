"""One recall in progress: who asks what, by when, and what has happened so far."""

import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from mnemolog.perception.guard.verdicts import is_withheld
from mnemolog.schemas.access import Credential
from mnemolog.schemas.filters import parse_filter
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.recall import RecallRequest, Step
from mnemolog.schemas.record import Record


class Run:
    def __init__(self, credential: Credential, request: RecallRequest, tenant: Policy, now: datetime) -> None:
        self.credential, self.request, self.now = credential, request, now
        self.policy = policy = tenant.recall
        self.guard = tenant.guard
        self.audiences = credential.audiences
        self.filter = parse_filter(request.filters)
        # A time given with an offset says which days are meant, unless a zone does.
        asked_at = request.time or now.astimezone(UTC)
        self.asked_at = asked_at.astimezone(ZoneInfo(request.timezone)) if request.timezone else asked_at
        self.travels = request.as_of is not None or request.known_at is not None
        self.moment = request.as_of or request.known_at or now  # at which expiry is judged
        self.include_working = request.include_working or self.filter.names("kind")
        self.rerank = policy.rerank if request.rerank is None else request.rerank
        self.rewrite = policy.rewrite if request.rewrite is None else request.rewrite
        by_intent = policy.thresholds.get(request.intent or "", policy.threshold)
        self.threshold = by_intent if request.threshold is None else request.threshold

        self.degraded: list[str] = []
        self.steps: list[Step] = []
        self._last_step = time.monotonic()
        slow = self.rerank or self.rewrite or request.summarize
        self._deadline = self._last_step + (request.timeout or policy.timeout + slow * policy.model_timeout)

    def withholds(self, record: Record) -> bool:
        """The guard's check on read."""
        return is_withheld(record, self.guard)

    def left(self) -> float:
        """Seconds to the deadline."""
        return max(self._deadline - time.monotonic(), 0.0)

    def patience(self) -> float:
        """Seconds for a store or the embedder from now, leaving time to answer without it."""
        return 0.7 * min(self.left(), self.request.timeout or self.policy.timeout)

    def extend(self, seconds: float) -> None:
        """Unless the caller set the deadline."""
        if self.request.timeout is None:
            self._deadline += seconds

    def lose(self, part: str) -> None:
        if part not in self.degraded:
            self.degraded.append(part)

    def step(self, name: str, count: int | None = None, source: str | None = None) -> None:
        """Note for the trace what was done since the last step."""
        if self.request.explain:
            now = time.monotonic()
            milliseconds = round((now - self._last_step) * 1000, 3)
            self.steps.append(Step(name=name, milliseconds=milliseconds, count=count, source=source))
            self._last_step = now
