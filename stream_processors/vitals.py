"""How one processor is doing in this worker, which it tells the status while something is wrong."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from mnemolog.sinks.postgres.database import FROZEN_SECONDS, Database
from mnemolog.sinks.postgres.faults import end_frozen, report_worker
from mnemolog.stream_processors.processor import Processor

# A store's restart, or the first batches after a stop, are over sooner.
GRACE_SECONDS = 10.0
_STANDS = timedelta(seconds=10)

logger = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class Call:
    since: float  # when its oldest record reached Kafka, or else when it began
    failure: str | None = None


class Vitals:
    def __init__(self, processor: Processor, clock: Callable[[], float] = time.time) -> None:
        self._processor, self._clock = processor, clock
        self._id = uuid.uuid4().hex
        self._calls: list[Call] = []
        self._well_at = clock()
        self._reported = False

    @contextmanager
    def calling(self, since: float | None = None) -> Iterator[Call]:
        """Around a call with all its retries."""
        self._calls.append(call := Call(since or self._clock()))
        try:
            yield call
        finally:
            self._calls.remove(call)

    def fault(self) -> str | None:
        """Ask about once a second."""
        now, found, age = self._clock(), self._processor.fault(), self._age()
        if failure := next((call.failure for call in self._calls if call.failure), None):
            found = f"keeps failing: {failure.rstrip('.')}"
        elif age > self._processor.patience_seconds:
            found = f"is {age:.0f} s behind"
        if found is None:
            self._well_at = now
        return found if now - self._well_at >= GRACE_SECONDS else None

    def is_news(self, fault: str | None) -> bool:
        return fault is not None or self._reported

    def report(self, database: Database, fault: str | None) -> None:
        """Blocks. If Postgres does not take it, the status is red for that."""
        with suppress(Exception), database.connection() as connection:
            report_worker(connection, self._id, self._processor.name, fault, _STANDS)
            self._reported = fault is not None

    def is_held_up(self) -> bool:
        return self._age() > FROZEN_SECONDS

    def unblock(self, database: Database) -> None:
        """Blocks. The frozen worker's transaction is rolled back, and it tries again if it resumes."""
        with suppress(Exception), database.connection() as connection:
            if count := end_frozen(connection, timedelta(seconds=FROZEN_SECONDS)):
                logger.warning("Ended %d frozen session(s) of Postgres that held up others", count)

    def _age(self) -> float:
        now = self._clock()
        return max((now - call.since for call in self._calls), default=0.0)
