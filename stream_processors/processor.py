"""What a processor is: plain, blocking code that Faust feeds with batches."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from mnemolog.sinks.kafka import KafkaMessage


class Processor(ABC):
    """Calls never overlap. One that raises is made again, so its effects must be idempotent."""

    name: str  # also ends the name of its consumer group
    topics: Sequence[str]
    max_batch_records = 500
    max_batch_bytes = 1024 * 1024
    fetch_bytes = 1024 * 1024  # of each partition; a larger record still comes
    gather_polls = 0.0  # how long a batch that is not full waits for more, in Debezium's intervals
    tick_seconds = 1.0
    patience_seconds = math.inf  # a record or a call that is older than this makes the status red
    behind = False  # while it is set, each tick comes without a pause

    def start(self) -> None:  # noqa: B027
        """Called once, before the first batch."""

    def assign(self, partitions: Collection[int]) -> None:  # noqa: B027
        """Told of its share after each rebalance. It overlaps other calls, and must not block."""

    def arrive(self, record: KafkaMessage) -> bool:
        """Told of each record as it is queued, in order. It overlaps other calls, and must not block.

        True ends the gathering of its batch.
        """
        return False

    @abstractmethod
    def handle(self, batch: Sequence[KafkaMessage]) -> None:
        """The batch is acknowledged when this returns. It mixes partitions, each in order."""

    def fault(self) -> str | None:
        """What is wrong although its calls succeed, as words after its name. It overlaps other calls."""
        return None

    def tick(self) -> None:  # noqa: B027
        """Called about every `tick_seconds`, between batches."""
