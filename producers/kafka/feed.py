"""Reads a company's own topic of JSON or CloudEvents, and writes its records as events."""

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, Unpack

import orjson
from confluent_kafka import Message

from mnemolog.producers.http.base import UNCONFIRMED, log
from mnemolog.producers.http.client import Client
from mnemolog.producers.importers import mapping
from mnemolog.producers.importers.json_rows import parse_row
from mnemolog.producers.importers.rows import (
    BadRow,
    Found,
    ReadOptions,
    Row,
    Stream,
    UnknownRow,
    check_options,
)
from mnemolog.producers.importers.walker import Walker
from mnemolog.producers.kafka.config import kafka_config
from mnemolog.producers.kafka.consumer import POLL_SECONDS, TopicConsumer, TopicWorker, make_missing
from mnemolog.schemas.cloud_events import event_id, fields_of, read_data
from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable
from mnemolog.schemas.topics import cloud_event

DEAD_LETTER_TYPE = "mnemolog.consume.dead-letter.v1"
# A live write waits behind one batch at most.
_BATCH_RECORDS = 250
_BATCH_BYTES = 2 * 1024 * 1024


class TopicFeed(TopicWorker):
    """A record is committed only once its events are decided, and it gives the same events each time it is
    read. So a crash loses none and doubles none.

    A dead letter says where its record lies and why it failed. It copies no content, since no erasure
    would reach that copy.
    """

    def __init__(
        self,
        topic: str,
        kafka: Mapping[str, Any],
        client: Client,
        *,
        group: str | None = None,
        dead_letters: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> None:
        self.topic, self.dead_letters = topic, dead_letters or f"{topic}.dead-letters"
        if self.dead_letters == topic:
            raise InvalidRequest("dead letters: must go to another topic than the one that is read")
        self._reader = RecordReader(**options)
        self._client = client
        self._batch: list[Message] = []  # it is kept through an outage
        self.counts: Counter[str] = Counter()  # of events by their outcome, and of dead letters
        key = client.me()
        config = kafka_config(kafka, os.environ)
        make_missing(config, [self.dead_letters], needed=topic)
        self._consumer = TopicConsumer(config, topic, group or f"mnemolog.consume.{key.tenant}.{topic}")

    def run(self, stop: threading.Event | None = None) -> None:
        """Until `stop` is set. It waits out an outage; a key that is refused is raised."""
        self._repeat(self._step, stop, f"reading {self.topic}")

    def _step(self) -> None:
        if not self._batch:
            self._fill_batch()
        read = [(message, found) for message in self._batch for found in self._reader.read(message)]
        failed = [(message, found.cause) for message, found in read if isinstance(found, BadRow)]
        good = [(message, found.event) for message, found in read if isinstance(found, Found)]
        # 1. The events, 2. the dead letters, 3. the offsets: a crash between two steps only repeats them.
        outcomes = self._client.send([event for _, event in good], wait=True)
        if any(outcome.status in ("accepted", UNCONFIRMED) for outcome in outcomes):
            raise ServiceUnavailable("the events are not decided yet")
        for (message, _), outcome in zip(good, outcomes, strict=True):
            if outcome.status in ("rejected", "conflict"):
                failed.append((message, outcome.reason or outcome.status))
        self._publish(failed)
        for partition, offset in {one.partition() or 0: one.offset() or 0 for one in self._batch}.items():
            self._consumer.commit(partition, offset + 1)
        self.counts.update([outcome.status for outcome in outcomes] + ["dead letters"] * len(failed))
        self._batch = []

    def _fill_batch(self) -> None:
        size = 0
        while len(self._batch) < _BATCH_RECORDS and size < _BATCH_BYTES:
            if (message := self._consumer.next(0 if self._batch else POLL_SECONDS)) is None:
                return
            self._batch.append(message)
            size += len(message.value() or b"")

    def _publish(self, failed: list[tuple[Message, str]]) -> None:
        records = []
        for message, cause in failed:
            place = {"topic": self.topic, "partition": message.partition(), "offset": message.offset()}
            key = f"{message.partition()}-{message.offset()}"
            records.append(cloud_event(DEAD_LETTER_TYPE, key, orjson.dumps(place | {"cause": cause})))
        if records:
            self._consumer.answer(self.dead_letters, records)
            log.warning(
                "mnemolog: %d dead letter(s) in %s: %s", len(records), self.dead_letters, failed[0][1]
            )


class RecordReader:
    """From a record to its events, as a row of a file is read. No I/O."""

    def __init__(self, **options: Unpack[ReadOptions]) -> None:
        check_options(options)
        self._options = options
        self._mapping = mapping.Mapping.load(source) if (source := options.get("map")) else None

    def read(self, message: Message) -> Iterator[Found | BadRow]:
        milliseconds = message.timestamp()[1]
        # With the time, since a topic that is made again has the same offsets.
        identity = [message.topic(), message.partition(), message.offset(), milliseconds]
        try:
            value = _value_of(message)
            if isinstance(value, dict) and "specversion" in value:
                fields, identity = fields_of(value, 0), [value["source"], value["id"]]
                # An `id` in a company's own data is likely an order's or a customer's.
                value = value if self._mapping else fields | {"id": event_id(value)}
            # A record with no time of its own must not count as said now when it is read again.
            time = datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat() if milliseconds > 0 else None
        except ValueError as error:
            yield BadRow(0, str(error) if isinstance(error, InvalidRequest) else "is not JSON in UTF-8")
            return
        if isinstance(value, list):
            value = Stream(Row(0, item) for item in value)
        walker = Walker(self._options, self._mapping, _RecordIds(identity), _record_of(message))
        for found in walker.read(Row(0, value), time=time):
            unmapped = isinstance(found, UnknownRow) and self._mapping is None
            yield BadRow(0, f"{found.cause}: give --map") if isinstance(found, BadRow) and unmapped else found


class _RecordIds:
    """Ids from a record's identity, so that nothing need be remembered from one record to the next."""

    def __init__(self, identity: list[Any]) -> None:
        self._prefix = hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]
        self._count = 0
        self._turns: set[str] = set()

    def next(self, content: bytes) -> str:
        self._count += 1
        return f"topic-{self._prefix}-{self._count}"

    def is_new_turn(self, turn: str, trace: object) -> bool:
        """A trace's history came in earlier records."""
        known = len(self._turns)
        self._turns.add(f"{trace!a} {turn}")
        return trace is not None and len(self._turns) > known


def _record_of(message: Message) -> dict[str, Any]:
    headers: Any = message.headers() or ()
    return {"key": _as_text(message.key()), "headers": {name: _as_text(value) for name, value in headers}}


def _as_text(raw: bytes | None) -> str | None:
    """Null for what is not text, such as a number in binary."""
    try:
        text = (raw or b"").decode()
    except UnicodeDecodeError:
        return None
    return text if text and "\0" not in text else None


def _value_of(message: Message) -> Any:
    """A CloudEvent in the binary binding is given in its structured form. A tombstone is empty."""
    if (raw := message.value()) is None:
        return {}
    if raw.startswith(b"\0"):
        # A schema registry's framing: a zero, then four bytes for the schema's id.
        if not raw[5:].lstrip().startswith((b"{", b"[")):
            raise InvalidRequest("is not JSON in UTF-8; Avro and Protobuf are not read")
        raw = raw[5:]
    headers: Any = message.headers() or ()
    attributes = {name[3:]: value.decode() for name, value in headers if name.startswith("ce_") and value}
    if "specversion" in attributes:
        return attributes | {"data": read_data(raw)}
    if isinstance(row := parse_row(0, raw.decode()), BadRow):
        raise InvalidRequest(row.cause)
    return row.value
