"""Notes where Postgres stands in Kafka's topics, so a recovery knows where to begin and what it lacks."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import orjson
from confluent_kafka import KafkaException, TopicCollection

from mnemolog.schemas.access import DEFAULT_TENANT
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.topics import KafkaRecord
from mnemolog.sinks.kafka import TIMEOUT_SECONDS, KafkaMessage
from mnemolog.sinks.postgres.acts import host_operator, record_act
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.log import read_offsets
from mnemolog.sinks.stores import Stores

Name = Literal["events", "log", "changes"]

KAFKA_LOST = "kafka.lost"
KAFKA_LOST_ADVICE = (
    "Kafka's data was lost, and with it any events that were still undecided. Postgres has all the others. "
    "Take a new backup: an older one cannot be brought up to date from this Kafka."
)
_WITNESS = "marks/events"

logger = logging.getLogger(__name__)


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


def drop_stale_offsets(stores: Stores) -> bool:
    """Forgets every place in the events topic, if they are places in one that is gone. Gives whether so."""
    with stores.database.connection() as connection:
        decided = read_offsets(connection)
    events = read_stretch(stores, "events")  # Second, so that a live topic's end is never the smaller.
    if not events.replaced and all(decided[at] <= events.ends.get(at, 0) for at in decided):
        return False
    stores.keyring.credentials.drop_revoked_offsets()
    with stores.database.connection() as connection:
        connection.execute(queries("recovery")["drop_offsets"])
    return True


def lost_records(stores: Stores) -> list[str]:
    """The records of the events topic that Kafka no longer has, and that Postgres never decided.

    The keyring, or its mirror, outlives both and knows how far the topic had come at the last mark.
    Ask before `drop_stale_offsets`.
    """
    if (seen := stores.keyring.store.get(_WITNESS)) is None:
        return []
    events = read_stretch(stores, "events")  # Second, so that a live topic's end is never the smaller.
    with stores.database.connection() as connection:
        mark = connection.execute(queries("recovery")["mark"], ("events",)).fetchone()
        marked_id, decided = mark and mark[0], read_offsets(connection)
    if marked_id == events.topic_id != seen["topic_id"]:  # The keyring is older than both.
        return []
    held = [decided if marked_id == seen["topic_id"] else {}]
    held += [events.ends] if events.topic_id == seen["topic_id"] else []
    return [
        f"{events.topic}/{partition} has lost records {start} to {end - 1}, and Postgres lacks them too"
        for partition, end in seen["ends"].items()
        if (start := max(each.get(int(partition), 0) for each in held)) < end
    ]


def witness(stores: Stores, events: Stretch) -> None:
    """Tells the keyring how far the events topic has come. What was lost before is then forgotten."""
    seen = {"topic_id": events.topic_id, "ends": {str(at): end for at, end in sorted(events.ends.items())}}
    if stores.keyring.store.get(_WITNESS) != seen:
        stores.keyring.store.put(_WITNESS, seen)


def notice_lost_kafka(stores: Stores) -> list[str] | None:
    """Without this, the new topic's first events would pass for decided, and a restore would skip them.

    None unless Kafka was lost; then the gaps, if any.
    """
    gaps = lost_records(stores)
    if not drop_stale_offsets(stores) and not gaps:
        return None
    record_act(stores.database, host_operator(DEFAULT_TENANT), KAFKA_LOST, gaps=gaps)
    logger.error("%s %s", KAFKA_LOST_ADVICE, "; ".join(gaps))
    witness(stores, events := read_stretch(stores, "events"))
    # If ingest has read from the new topic already, these make it save its offsets again.
    send_fillers(stores, [partition for partition, end in events.ends.items() if end])
    return gaps


def send_fillers(stores: Stores, partitions: Iterable[int]) -> None:
    """Puts an empty record on these partitions of the events topic. Ingest skips it."""
    filler = KafkaRecord(None, b"", [])
    for sent in [stores.kafka.send(stores.kafka.topics.events, filler, at) for at in partitions]:
        sent.result()


def last_act(connection: Connection, action: str) -> datetime | None:
    """When the host last did or noticed this."""
    [(time,)] = connection.execute(queries("recovery")["last_act"], (DEFAULT_TENANT, action))
    return time if isinstance(time, datetime) else None


def note_marks(stores: Stores) -> None:
    """All on the log topic is committed here. The events' mark is published after the events it counts."""
    notice_lost_kafka(stores)
    log, events = read_stretch(stores, "log"), read_stretch(stores, "events")
    with stores.database.connection() as connection:
        log.save(connection, log.ends)
        events.save(connection, read_offsets(connection))
    witness(stores, events)
