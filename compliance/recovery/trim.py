"""Removes from the events topic what no recovery can need any more.

The topic has no retention of its own, so an undecided event stays however long ingest is stopped. A decided
one should not stay: it is sealed as its producer wrote it, before any secret was redacted.
"""

import orjson

from mnemolog.compliance.recovery.positions import read_stretch, send_fillers
from mnemolog.sinks.postgres.database import queries
from mnemolog.sinks.stores import Stores

ROUND_SECONDS = 4 * 3600.0


def trim_events(stores: Stores, slot: str) -> None:
    """One round. An offset takes three: it is noted, then found published, and then trimmed to.

    The third round is for a slot that was lost and made again, which confirms what it never published.
    By the next round the log has been published again.
    """
    sql, events = queries("recovery"), read_stretch(stores, "events")
    with stores.database.connection() as connection:
        topic_id, last = connection.execute(sql["mark"], ("trim",)).fetchone() or (None, {})
        last = last if topic_id == events.topic_id else {"lsn": "0/0", "noted": {}, "published": {}}
        # After the mark was read, so that this place in the WAL is past the mark's own commit.
        [(confirmed, lsn)] = connection.execute(sql["slot_has_passed"], (last["lsn"], slot))
    if not confirmed:
        return
    starts = stores.kafka.starts(events.topic)
    due = {int(partition): offset for partition, offset in last["published"].items()}
    if due := {partition: offset for partition, offset in due.items() if offset > starts[partition]}:
        _keep_dead_letters(stores, due)
        stores.kafka.trim(events.topic, due)
        send_fillers(stores, due)  # Kafka deletes only closed segments, and closes one when a record comes.
    state = {"lsn": lsn, "noted": events.marked, "published": last["noted"]}
    text = orjson.dumps(state, option=orjson.OPT_NON_STR_KEYS).decode()
    with stores.database.connection() as connection:
        connection.execute(sql["save_mark"], ("trim", events.topic_id, text))


def _keep_dead_letters(stores: Stores, before: dict[int, int]) -> None:
    """Their records go to Postgres, still sealed, so that they can be retried at any time."""
    sql, kafka = queries("recovery"), stores.kafka
    with stores.database.connection() as connection:
        for partition, end in before.items():
            offsets = {offset for (offset,) in connection.execute(sql["letters_to_keep"], (partition, end))}
            for record in kafka.read(kafka.topics.events, partition, min(offsets, default=end), end):
                if record.offset in offsets:
                    connection.execute(sql["keep_letter"], (record.value, partition, record.offset))
