"""How one processor is doing in this worker, which it tells the status while something is wrong."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.faults import report_worker
from mnemolog.stream_processors.processor import Processor

# A store's restart, or the first batches after a stop, are over sooner.
GRACE_SECONDS = 10.0
_STANDS = timedelta(seconds=10)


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
        now, found = self._clock(), self._processor.fault()
        age = max((now - call.since for call in self._calls), default=0.0)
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
