"""Notes where Postgres stands in Kafka's topics, so a recovery knows where to begin and what it lacks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import orjson
from confluent_kafka import KafkaException, TopicCollection

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks.kafka import TIMEOUT_SECONDS, KafkaMessage
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.log import read_offsets
from mnemolog.sinks.stores import Stores

Name = Literal["events", "log", "changes"]


@dataclass(frozen=True, slots=True)
class Stretch:
    """Of one topic: from Postgres's mark to the topic's end, by partition."""

    name: Name
    topic: str
    topic_id: str
    marked: dict[int, int]  # empty if there is no mark, or it is of another topic
    ends: dict[int, int]
    replaced: bool  # whether the mark is of another topic of this name

    def records(self, stores: Stores) -> Iterator[KafkaMessage]:
        spans = {partition: range(self.marked.get(partition, 0), end) for partition, end in self.ends.items()}
        return stores.kafka.read_spans(self.topic, spans)

    def save(self, connection: Connection, offsets: Mapping[int, int]) -> None:
        text = orjson.dumps(offsets, option=orjson.OPT_NON_STR_KEYS).decode()
        connection.execute(queries("recovery")["save_mark"], (self.name, self.topic_id, text))


def read_stretch(stores: Stores, name: Name) -> Stretch:
    topic = getattr(stores.kafka.topics, name)
    ends = stores.kafka.offsets(topic, timeout=TIMEOUT_SECONDS)
    try:
        described = stores.kafka.admin.describe_topics(
            TopicCollection([topic]), request_timeout=TIMEOUT_SECONDS
        )
        id = str(described[topic].result().topic_id)
    except KafkaException as error:
        raise ServiceUnavailable(f"Kafka did not answer ({error.args[0].name()}); retry later.") from None
    with stores.database.connection() as connection:
        marked_id, offsets = connection.execute(queries("recovery")["mark"], (name,)).fetchone() or (id, {})
    marked = {int(partition): offset for partition, offset in offsets.items() if marked_id == id}
    return Stretch(name, topic, id, marked, ends, marked_id != id)


def note_marks(stores: Stores) -> None:
    """All on the log topic is committed here. The events' mark is published after the events it counts."""
    log, events = read_stretch(stores, "log"), read_stretch(stores, "events")
    with stores.database.connection() as connection:
        log.save(connection, log.ends)
        events.save(connection, read_offsets(connection))
