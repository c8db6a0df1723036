"""Finds the live writes that wait behind a bulk, and may be decided ahead of their turn.

Such a record keeps its place in the queue too. When its turn comes its events are already in the log, so it
is skipped like any resend, and offsets still move in order.
"""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from mnemolog.sinks.kafka import KafkaMessage

SMALL_BYTES = 4 * 1024


@dataclass(slots=True, eq=False)
class QueuedRecord:
    record: KafkaMessage
    # Every record of its partition from this offset up to its own has come through the queue.
    unbroken_from: int
    overtook: bool = False


class Queue:
    """The records that have arrived and are not handled yet. Safe to share between threads."""

    def __init__(self) -> None:
        self._places: deque[QueuedRecord] = deque()
        self._last: dict[int, tuple[int, int]] = {}  # by partition: an offset, and its `unbroken_from`
        self._lock = threading.Lock()

    def join(self, record: KafkaMessage) -> QueuedRecord | None:
        """Gives its place if it is small and has something ahead of it."""
        with self._lock:
            last, start = self._last.get(record.partition, (None, 0))
            place = QueuedRecord(record, start if last == record.offset - 1 else record.offset)
            self._last[record.partition] = record.offset, place.unbroken_from
            self._places.append(place)
            return place if len(self._places) > 1 and _size(record) <= SMALL_BYTES else None

    def leave(self, batch: Sequence[KafkaMessage]) -> None:
        with self._lock:
            for record in batch:
                if self._places and self._places[0].record is record:
                    self._places.popleft()

    def may_overtake(self, place: QueuedRecord) -> bool:
        """The caller must also see that its partition is decided up to `unbroken_from`."""
        with self._lock:
            places = list(self._places)
        if place not in places:
            return False
        ahead = [each.record for each in places[: places.index(place)] if not each.overtook]
        # In a flood of small records none is more urgent than another, and each would be read twice.
        bulky = sum(map(_size, ahead)) > SMALL_BYTES * len(ahead)
        return bulky and all(record.key != place.record.key for record in ahead)


def _size(record: KafkaMessage) -> int:
    return len(record.value or b"")
