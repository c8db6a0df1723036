"""The server's own use of Kafka beside Faust: publishing, and reading by offset."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.schemas.topics import PRODUCER_CONFIG, KafkaRecord, Topics
from mnemolog.sinks import tracing

TIMEOUT_SECONDS = 8.0
_TAKEN_AT_ONCE = 2_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class KafkaMessage:
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: float | None = None  # when the broker took it


def _unavailable(error: object) -> ServiceUnavailable:
    return ServiceUnavailable(f"Kafka did not answer ({error}); retry later.")


class Tail:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer = consumer

    def take(self, timeout: float) -> list[KafkaMessage]:
        """What has come, each partition in order. It waits only for the first record."""
        if (first := self._consumer.poll(timeout)) is None:
            return []
        messages = [first, *self._consumer.consume(_TAKEN_AT_ONCE, 0)]
        if error := next(filter(None, map(Message.error, messages)), None):
            raise _unavailable(error.name())
        return list(map(_received, messages))

    def close(self) -> None:
        self._consumer.close()


class Kafka:
    """Connects on first use."""

    def __init__(self, config: Mapping[str, str], topics: Topics) -> None:
        self.topics = topics
        self._config: dict[str, Any] = {**config, "logger": logger, "reconnect.backoff.max.ms": 1000}
        self._lock = threading.Lock()
        self._producer: Producer | None = None
        self._group_admin: AdminClient | None = None
        self._closed = False

    def send(self, topic: str, record: KafkaRecord, partition: int = -1) -> Future[None]:
        """Resolves once every replica has the record, or fails with `ServiceUnavailable`.

        With no `partition`, the key decides.
        """
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()

        def delivered(error: KafkaError | None, _: Message) -> None:
            if error is None:
                future.set_result(None)
            else:
                future.set_exception(_unavailable(error.name()))

        producer, headers = self._started(), record.headers + tracing.headers()
        try:
            producer.produce(
                topic, record.value, record.key, partition, headers=headers, on_delivery=delivered
            )
        except (BufferError, KafkaException) as error:
            future.set_exception(_unavailable(error))
        return future

    def publish(self, topic: str, records: Sequence[KafkaRecord]) -> None:
        for future in [self.send(topic, record) for record in records]:
            future.result()

    def offsets(self, topic: str, *, earliest: bool = False, timeout: float = 2.0) -> dict[int, int]:
        """Each partition's end, or its start."""
        which: Any = OffsetSpec.earliest if earliest else OffsetSpec.latest
        try:
            partitions = self.admin.list_topics(topic, timeout).topics[topic].partitions
            if not partitions:
                raise ServiceUnavailable(f"The topic {topic} is missing: run `mnemolog prepare`.")
            wanted = {TopicPartition(topic, number): which() for number in partitions}
            answers = self.admin.list_offsets(wanted, request_timeout=timeout)
            return {place.partition: answer.result().offset for place, answer in answers.items()}
        except KafkaException as error:
            raise _unavailable(error.args[0].name()) from error

    def starts(self, topic: str) -> dict[int, int]:
        return self.offsets(topic, earliest=True)

    def trim(self, topic: str, before: Mapping[int, int]) -> None:
        """Deletes each partition's records before an offset."""
        places = [TopicPartition(topic, *place) for place in before.items()]
        try:
            for deleted in self.admin.delete_records(places, request_timeout=TIMEOUT_SECONDS).values():
                deleted.result()
        except KafkaException as error:
            if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise SetupRequired(f"Grant mnemolog's Kafka user Delete on the topic {topic}.") from None
            raise _unavailable(error.args[0].name()) from error

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[KafkaMessage]:
        """The records from `start` up to `end`, less those that retention has removed."""
        return self.read_spans(topic, {partition: range(start, end)})

    def read_spans(self, topic: str, spans: Mapping[int, range]) -> Iterator[KafkaMessage]:
        """Likewise for several partitions in turn, on one connection."""
        if wanted := [(partition, span) for partition, span in sorted(spans.items()) if span]:
            with closing(self._reader({"enable.partition.eof": True, "fetch.wait.max.ms": 20})) as consumer:
                for partition, span in wanted:
                    yield from _read(consumer, topic, partition, span.start, span.stop)

    def tail(self, topic: str, starts: Mapping[int, int]) -> Tail:
        """From each of these partitions' offsets on, with no end."""
        consumer = self._reader({"queued.max.messages.kbytes": 8 * 1024, "fetch.queue.backoff.ms": 5})
        consumer.assign([TopicPartition(topic, *start) for start in starts.items()])
        return Tail(consumer)

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self._config)

    @contextmanager
    def group_admin(self) -> Iterator[AdminClient]:
        """For questions about consumer groups.

        librdkafka goes on waiting for a group's cached coordinator after it has dropped that broker, as a new
        bootstrap does (its pull request 5512). So this client bootstraps once, and is replaced on a failure.
        """
        admin = self._group_admin or AdminClient(self._config | {"metadata.recovery.strategy": "none"})
        self._group_admin = admin
        try:
            yield admin
        except KafkaException as error:
            self._group_admin = None
            raise _unavailable(error.args[0].name()) from error

    def close(self) -> None:
        self._closed = True
        if self._producer is not None:
            self._producer.flush(TIMEOUT_SECONDS)

    def _reader(self, config: Mapping[str, Any]) -> Consumer:
        """It joins no group, and commits nothing."""
        group = {"group.id": self.topics.group("reader"), "enable.auto.commit": False}
        return Consumer({**self._config, **group, "auto.offset.reset": "earliest", **config})

    def _started(self) -> Producer:
        with self._lock:
            if self._producer is None:
                timeout = {"message.timeout.ms": int(TIMEOUT_SECONDS * 1000)}
                self._producer = Producer(self._config | PRODUCER_CONFIG | timeout)
                threading.Thread(target=self._poll, args=(self._producer,), name="kafka", daemon=True).start()
            return self._producer

    def _poll(self, producer: Producer) -> None:
        try:
            while not self._closed:
                producer.poll(0.2)
        except (KafkaException, SystemError) as error:
            # An idempotent producer does not recover from a fatal error: fail its records, start another.
            logger.warning("Replacing the Kafka producer: %s", error)
            self._producer = None
            producer.purge()
            producer.flush(0)


def _received(message: Message) -> KafkaMessage:
    taken_ms = message.timestamp()[1]
    place = message.topic() or "", message.partition() or 0, message.offset() or 0
    return KafkaMessage(*place, message.key(), message.value(), taken_ms / 1000 if taken_ms > 0 else None)


def _read(consumer: Consumer, topic: str, partition: int, start: int, end: int) -> Iterator[KafkaMessage]:
    consumer.assign([TopicPartition(topic, partition, start)])
    while start < end:
        message = consumer.poll(TIMEOUT_SECONDS)
        if message is not None and message.partition() not in (partition, None, -1):
            continue  # left over from the partition before
        error = message.error() if message is not None else None
        if error is not None and error.code() == KafkaError._PARTITION_EOF:
            return
        if message is None or error is not None:
            raise _unavailable(error or "timed out")
        offset = message.offset() or 0
        if start <= offset < end:
            yield _received(message)
        start = max(start, offset + 1)
