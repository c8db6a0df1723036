"""One recall: what is asked, which never changes, and its progress against the deadline."""

import logging
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TypeVar
from zoneinfo import ZoneInfo

from mnemolog.recall.cues import Cues, read_cues
from mnemolog.schemas.errors import MnemologError
from mnemolog.schemas.filters import Filter, parse_filter
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.recall import RecallRequest, Step

logger = logging.getLogger(__name__)
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Sizes:
    """How much a recall looks at, in memories."""

    nearest: int = 24  # candidates by vector, of each subject
    by_keywords: int = 160  # candidates by everything else
    sample: int = 96  # that tell what similarity is usual for this query
    few_vectors: int = 2_000  # are named to Milvus one by one, or read from Postgres while a recall waits
    cached_records: int = 4_000  # of one subject, kept unsealed


@dataclass(frozen=True, slots=True)
class Query:
    """A request, with its wording read and the tenant's policy filled in."""

    request: RecallRequest
    audiences: tuple[str, ...]
    policy: Policy
    now: datetime
    asked_at: datetime  # in the zone whose days are meant
    cues: Cues
    filter: Filter
    sizes: Sizes

    @classmethod
    def of(
        cls, request: RecallRequest, audiences: tuple[str, ...], policy: Policy, now: datetime, sizes: Sizes
    ) -> "Query":
        asked_at = request.time or now.astimezone(UTC)
        # As for an event, a zone takes the place of the time's offset.
        if zone := request.timezone or policy.perception.timezone:
            asked_at = asked_at.astimezone(ZoneInfo(zone))
        cues = read_cues(request.query, asked_at)
        return cls(request, audiences, policy, now, asked_at, cues, parse_filter(request.filters), sizes)

    def reworded(self, text: str) -> "Query":
        return replace(self, cues=read_cues(text, self.asked_at))

    @property
    def looks_back(self) -> bool:
        return self.request.as_of is not None or self.request.known_at is not None

    @property
    def moment(self) -> datetime:
        """When expiry is judged."""
        return self.request.as_of or self.request.known_at or self.now

    @property
    def include_working(self) -> bool:
        return self.request.include_working or self.filter.names("kind")

    @property
    def include_superseded(self) -> bool:
        return self.cues.past if self.request.include_superseded is None else self.request.include_superseded

    @property
    def rerank(self) -> bool:
        return self.policy.recall.rerank if self.request.rerank is None else self.request.rerank

    @property
    def rewrite(self) -> bool:
        return self.policy.recall.rewrite if self.request.rewrite is None else self.request.rewrite

    @property
    def max_tokens(self) -> int:
        return self.policy.recall.max_tokens if self.request.max_tokens is None else self.request.max_tokens

    @property
    def threshold(self) -> float:
        if self.request.threshold is not None:
            return self.request.threshold
        return self.policy.recall.thresholds.get(self.request.intent or "", self.policy.recall.threshold)


class Progress:
    """The deadline, the parts that a recall went without, and the trace. Only steps that do I/O get it."""

    def __init__(self, query: Query) -> None:
        request, policy = query.request, query.policy.recall
        self.degraded: list[str] = []
        self.steps: list[Step] = []
        self._explain, self._fixed = request.explain, request.timeout is not None
        self._store_seconds = request.timeout or policy.timeout
        self._last_step = time.monotonic()
        slow = query.rerank or query.rewrite or request.summarize
        self._deadline = self._last_step + (request.timeout or policy.timeout + slow * policy.model_timeout)

    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.0)

    def store_deadline(self, more: float = 0.0) -> float:
        """Until when to wait for a store or the embedder, leaving time to answer without it.

        A large job gets `more` seconds, unless the caller set the deadline.
        """
        usual = 0.7 * min(self.seconds_left(), self._store_seconds)
        self.extend(more)
        return time.monotonic() + usual + (0.0 if self._fixed else more)

    def extend(self, seconds: float) -> None:
        """Unless the caller set the deadline."""
        if not self._fixed:
            self._deadline += seconds

    def wait_for(self, part: str, future: Future[Result], until: float) -> Result | None:
        """The result, or None with `part` named as degraded. An error's message may hold a user's text."""
        try:
            return future.result(max(until - time.monotonic(), 0))
        except (TimeoutError, MnemologError):
            future.cancel()
        except Exception as error:  # noqa: BLE001
            logger.warning("recall went on without the %s, which raised %s", part, type(error).__name__)
        self.degrade(part)
        return None

    def degrade(self, part: str) -> None:
        if part not in self.degraded:
            self.degraded.append(part)

    def step(self, name: str, count: int | None = None, source: str | None = None) -> None:
        """Note for the trace what was done since the last step."""
        if self._explain:
            now = time.monotonic()
            milliseconds = round((now - self._last_step) * 1000, 3)
            self.steps.append(Step(name=name, milliseconds=milliseconds, count=count, source=source))
            self._last_step = now
