"""While ingest is behind, reads on to the end of its partitions, and decides what the fair queue chooses.

Such a record keeps its place in the topic too. When that comes its events are in the log already, so it is
skipped like any resend, and offsets still move in order. So nothing here can lose an event: whatever fails
is met again, and dealt with, in the record's own place.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing

from mnemolog.schemas.errors import describe_failure
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres.log import read_offsets
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.ingest.fair_queue import FairQueue, Turn

# Yields after each short piece of work, and returns how many of the records, from the first, it decided.
Deciding = Generator[None, None, int]

_LINGER_SECONDS = 2.0
_POLL_SECONDS = 0.1
_MOST_CREDIT_SECONDS = 0.05

logger = logging.getLogger(__name__)


class Lookahead:
    """Works on a thread of its own, from `wake` until the backlog is gone."""

    def __init__(self, stores: Stores, decide: Callable[[Sequence[KafkaMessage]], Deciding]) -> None:
        self._stores, self._decide = stores, decide
        self.partitions: Collection[int] = ()  # this worker's
        self.decided: Mapping[int, int] = {}  # how far it has come in their own order
        self._queue = FairQueue({})
        self._thread = threading.Thread()
        self._awake_until = self._credit = self._gave_way_at = 0.0
        self._reported: str | None = None
        self._idle = threading.Event()
        self._idle.set()

    def wake(self) -> None:
        self._awake_until = time.monotonic() + _LINGER_SECONDS
        if self.partitions and not self._thread.is_alive():
            self._thread = threading.Thread(target=self._run, name="lookahead", daemon=True)
            self._thread.start()

    def went_ahead(self, record: KafkaMessage) -> bool:
        return self._queue.went_ahead(record)

    def give_way(self) -> None:
        """For the thread that works in the topic's order. It waits for half of its time at most.

        Two busy threads would pass the interpreter's lock to and fro at every call to a store.
        """
        if not self._idle.is_set():
            now = time.monotonic()
            credit = min(self._credit + now - self._gave_way_at, _MOST_CREDIT_SECONDS)
            self._idle.wait(max(credit, 0))
            self._gave_way_at = time.monotonic()
            self._credit = credit - (self._gave_way_at - now)

    def _run(self) -> None:
        try:
            self._follow(self.partitions)
        except Exception as error:  # noqa: BLE001
            if self._reported != (failure := describe_failure(error)):
                logger.warning("Records wait for their place in the topic: %s", failure)
            self._reported = failure
            time.sleep(_LINGER_SECONDS)
        finally:
            self._queue = FairQueue({})
            self._idle.set()

    def _follow(self, partitions: Collection[int]) -> None:
        kafka, seen, worked = self._stores.kafka, self.decided, False
        with self._stores.database.connection() as connection:
            decided = read_offsets(connection)
        queue = self._queue = FairQueue(decided)
        running: deque[tuple[Turn, Deciding]] = deque()
        starts = {partition: decided.get(partition, 0) for partition in partitions}
        with closing(kafka.tail(kafka.topics.events, starts)) as tail:
            while self.partitions is partitions and (queue or time.monotonic() < self._awake_until):
                for record in tail.take(0 if worked else _POLL_SECONDS):
                    queue.add(record)
                if self.decided is not seen:
                    queue.advance(seen := self.decided)
                running.extend((turn, self._decide(turn.records)) for turn in queue.turns())
                if worked := bool(running):
                    self._work(queue, running)

    def _work(self, queue: FairQueue, running: deque[tuple[Turn, Deciding]]) -> None:
        """One piece of the turn that has waited longest."""
        turn, deciding = running.popleft()
        self._idle.clear()
        try:
            next(deciding)
        except StopIteration as end:
            queue.end(turn, end.value)
        except Exception as error:  # noqa: BLE001
            logger.debug("A record waits for its place in the topic: %s", describe_failure(error))
            queue.end(turn, 0)
        else:
            running.append((turn, deciding))
        finally:
            self._idle.set()
