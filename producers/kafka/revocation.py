"""Finds out whether the producer's API key was revoked under a lease.

Kafka still acknowledges such records, and ingest then refuses them. So acknowledged events are kept until the
service has confirmed the key after them.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from mnemolog.producers.kafka.buffer import Queued, User
from mnemolog.schemas.errors import MnemologError, NotAuthenticated

# Between two checks. A record is kept this long past a check too: a revocation notes the topic's offsets a
# moment before it shows.
CHECK_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class _Record:
    events: list[Queued]
    partition: int
    offset: int
    acknowledged_at: float


class RevocationCheck:
    """`ask` raises if the key is refused, within the seconds that it is given. `refused` is told the error,
    and the events that came too late."""

    def __init__(
        self, ask: Callable[[float], object], refused: Callable[[NotAuthenticated, list[Queued]], None]
    ) -> None:
        self._ask = ask
        self._refused = refused
        self._lock = threading.Lock()
        # An outage of the service ends the leases within a minute, which bounds these.
        self._records: deque[_Record] = deque()
        self._checked_at = 0.0
        self._stopped = threading.Event()

    def add(self, events: list[Queued], partition: int, offset: int) -> None:
        with self._lock:
            self._records.append(_Record(events, partition, offset, time.monotonic()))

    def forget(self, user: User) -> None:
        with self._lock:
            self._records = deque(record for record in self._records if record.events[0].user_id != user)

    def check_new(self, timeout: float) -> None:
        """Check now, if a record was acknowledged since the last check began."""
        with self._lock:
            due = bool(self._records) and self._records[-1].acknowledged_at >= self._checked_at
        if due and timeout > 0:
            self._check(min(timeout, CHECK_SECONDS))

    def refuse(self, error: NotAuthenticated) -> None:
        """The service has refused the key. It names the offsets before which records still count."""
        ends = error.revoked_offsets or {}
        with self._lock:
            late = [record for record in self._records if record.offset >= ends.get(record.partition, 0)]
            self._records.clear()
            # Under the lock, so that a flush which finds nothing to check finds these given up.
            self._refused(error, [queued for record in late for queued in record.events])

    def run(self) -> None:
        while not self._stopped.wait(CHECK_SECONDS):
            if self._records:
                self._check(CHECK_SECONDS)

    def stop(self) -> None:
        self._stopped.set()

    def _check(self, timeout: float) -> None:
        began = time.monotonic()
        # During an outage the events are as safe as Kafka has them, and the next check asks again.
        with suppress(MnemologError):
            try:
                self._ask(timeout)
            except NotAuthenticated as error:
                self.refuse(error)
            with self._lock:
                self._checked_at = max(self._checked_at, began)
                while self._records and self._records[0].acknowledged_at < began - CHECK_SECONDS:
                    self._records.popleft()
