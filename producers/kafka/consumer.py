"""Reads one topic and answers on another, committing only what its caller has finished."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from mnemolog.producers.http.base import OUTAGES, log
from mnemolog.producers.kafka.fatal import is_fatal
from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.schemas.topics import PRODUCER_CONFIG, KafkaRecord

POLL_SECONDS = 0.2
_DAY_MS = 86_400_000
_RETRY_SECONDS = 2.0
_PRODUCER_ONLY = {*PRODUCER_CONFIG, "message.timeout.ms"} - {"enable.metrics.push"}
_REFUSALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)


class TopicConsumer:
    """`config` is `kafka_config`'s, with the brokers. `lost` is told of partitions that go to another."""

    def __init__(
        self,
        config: Mapping[str, Any],
        topic: str,
        group: str,
        lost: Callable[[set[int]], None] = lambda _: None,
    ) -> None:
        self._topic, self._producing = topic, {**config, "logger": log}
        shared = {name: value for name, value in config.items() if name not in _PRODUCER_ONLY}
        reading = {
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "session.timeout.ms": 10_000,
            "fetch.wait.max.ms": 100,
        }
        try:
            self._producer = Producer(self._producing)
            self._consumer = Consumer({**shared, **reading, "logger": log})
        except KafkaException as error:
            raise SetupRequired(f"Correct the Kafka settings: {error.args[0].str()}") from None
        self._consumer.subscribe([topic], on_revoke=lambda _, gone: lost({each.partition for each in gone}))

    def next(self, timeout: float) -> Message | None:
        message = self._consumer.poll(timeout)
        if message is None or (error := message.error()) is None:
            return message
        if error.fatal() or error.code() in _REFUSALS:
            raise SetupRequired(f"Kafka refuses to give {self._topic}: {error.name()}")
        log.warning("mnemolog: cannot read %s yet: %s", self._topic, error.name())
        return None

    def again(self, message: Message) -> None:
        """Make `next` give this record once more."""
        # It fails if the partition has gone to another reader, who starts from the last commit.
        with suppress(KafkaException):
            self._consumer.seek(TopicPartition(self._topic, message.partition() or 0, message.offset() or 0))

    def answer(self, topic: str, records: Sequence[KafkaRecord]) -> None:
        """Returns once Kafka has them."""
        errors: list[KafkaError | None] = []
        try:
            for record in records:
                self._producer.produce(
                    topic,
                    record.value,
                    record.key,
                    headers=record.headers,
                    on_delivery=lambda error, _: errors.append(error),
                )
            self._producer.flush()
        except KafkaException as error:
            if not is_fatal(error.args[0]):
                raise
            self._producer = Producer(self._producing)
            errors.append(error.args[0])
        if failure := next(filter(None, errors), None):
            raise ServiceUnavailable(f"Kafka did not take a record for {topic} ({failure.name()}).")

    def commit(self, partition: int, offset: int) -> None:
        """All before `offset` is finished. A commit that fails only means that some of it is read again."""
        with suppress(KafkaException):
            self._consumer.commit(
                offsets=[TopicPartition(self._topic, partition, offset)], asynchronous=False
            )

    def close(self) -> None:
        self._consumer.close()


class TopicWorker:
    """Reads a topic until it is stopped."""

    _consumer: TopicConsumer

    def close(self) -> None:
        """Leave the consumer group."""
        self._consumer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @staticmethod
    def _repeat(step: Callable[[], object], stop: threading.Event | None, name: str) -> None:
        """An outage is waited out. Any other error is raised."""
        stop = stop or threading.Event()
        while not stop.is_set():
            try:
                step()
            except OUTAGES as error:
                log.warning("mnemolog: %s will retry: %s", name, error)
                stop.wait(_RETRY_SECONDS)


def make_missing(config: dict[str, Any], topics: list[str], *, needed: str | None = None) -> None:
    """They keep their records for 28 days. `needed` names a topic that must be there already."""
    admin = AdminClient(config, logger=log)
    kept = {"retention.ms": str(28 * _DAY_MS), "segment.ms": str(_DAY_MS)}
    try:
        there = admin.list_topics(timeout=10).topics
        if needed is not None and needed not in there:
            raise SetupRequired(f"Kafka has no topic {needed}, or this login may not see it.")
        missing = [NewTopic(topic, 1, config=kept) for topic in topics if topic not in there]
        for made in admin.create_topics(missing).values() if missing else ():
            if (error := made.exception()) and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise SetupRequired(f"Kafka refused to make a topic: {error.args[0].str()}")
    except KafkaException as error:
        raise ServiceUnavailable(f"Kafka does not answer ({error.args[0].name()}).") from None
