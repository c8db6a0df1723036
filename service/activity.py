"""Rates and backlogs over the last minutes.

Rates are counted in the log when they are asked for. A backlog leaves no trace, so it is sampled: at the end
of each step one of the service's processes takes the sample, and Valkey keeps it for all of them.
"""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

from mnemolog.schemas.activity import STEP_SECONDS, Activity, ActivityStep, Backlog
from mnemolog.schemas.envelope import Envelope, UnreadableEnvelope
from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired, describe_failure
from mnemolog.sinks.cache import backlogs
from mnemolog.sinks.cache.turns import TurnCache
from mnemolog.sinks.consumer_groups import read_standings
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres.log import read_offsets
from mnemolog.sinks.postgres.statistics import count_by_step
from mnemolog.sinks.postgres.vectors import count_pending
from mnemolog.sinks.stores import Stores

# A record's events are sealed, so they are counted by opening it. A longer backlog is scaled up from these.
_OPENED_RECORDS = 32
_OUTAGES = (ServiceUnavailable, SetupRequired)

logger = logging.getLogger(__name__)


def read_activity(stores: Stores, cache: TurnCache, tenant: str | None, seconds: int) -> Activity:
    """With no tenant, the counts are of all. What a store cannot give is null, never 0."""
    last = _last_end()
    since = last - seconds // STEP_SECONDS * STEP_SECONDS
    events = recalls = None
    sampled: dict[int, Backlog] = {}
    with suppress(*_OUTAGES), stores.database.connection() as connection:
        events = count_by_step(connection, "events", tenant, since, STEP_SECONDS)
        recalls = count_by_step(connection, "recalls", tenant, since, STEP_SECONDS)
    with suppress(*_OUTAGES):
        sampled = backlogs.read(cache)
    steps = [
        ActivityStep(
            end=datetime.fromtimestamp(start + STEP_SECONDS, UTC),
            events=None if events is None else events.get(start, 0),
            recalls=None if recalls is None else recalls.get(start, 0),
            backlog=sampled.get(start + STEP_SECONDS),
        )
        for start in range(since, last, STEP_SECONDS)
    ]
    return Activity(step_seconds=STEP_SECONDS, steps=steps)


async def keep_sampling(stores: Stores, cache: TurnCache) -> None:
    while True:
        end = _last_end() + STEP_SECONDS
        await asyncio.sleep(end - time.time())
        try:
            await asyncio.to_thread(_sample, stores, cache, end)
        except Exception as error:  # noqa: BLE001
            logger.warning("The backlog was not sampled: %s", describe_failure(error))


def measure_backlog(stores: Stores) -> Backlog:
    backlog = Backlog()
    with suppress(*_OUTAGES):
        backlog = _waiting_events(stores)
    with suppress(*_OUTAGES), stores.database.connection() as connection:
        backlog.vectors = count_pending(connection)
    with suppress(*_OUTAGES):
        backlog.stages = read_standings(stores.kafka)
    return backlog


def _last_end() -> int:
    return int(time.time()) // STEP_SECONDS * STEP_SECONDS


def _sample(stores: Stores, cache: TurnCache, end: int) -> None:
    with suppress(*_OUTAGES):
        if backlogs.claim(cache, end):
            backlogs.save(cache, end, measure_backlog(stores))


def _waiting_events(stores: Stores) -> Backlog:
    kafka, topic, now = stores.kafka, stores.kafka.topics.events, time.time()
    ends = kafka.offsets(topic)
    with stores.database.connection() as connection:
        decided = read_offsets(connection)
    spans = {place: span for place, end in ends.items() if (span := range(decided.get(place, 0), end))}
    share = max(1, _OPENED_RECORDS // max(len(spans), 1))
    counts: defaultdict[int, list[int]] = defaultdict(list)
    oldest = now
    for record in kafka.read_spans(topic, {place: span[:share] for place, span in spans.items()}):
        counts[record.partition].append(_entries_in(stores, record))
        oldest = min(oldest, record.timestamp or now)
    return Backlog(
        events=round(sum(sum(found) * len(spans[place]) / len(found) for place, found in counts.items())),
        estimated=any(len(counts[place]) < len(span) for place, span in spans.items()),
        oldest_seconds=round(now - oldest, 1),
    )


def _entries_in(stores: Stores, record: KafkaMessage) -> int:
    """0 for a record that will be skipped, or become a dead letter."""
    with suppress(UnreadableEnvelope):
        envelope = Envelope.read(record.value)
        keyring = stores.keyring
        if keyring.root.issued(envelope.subject) and (subject := keyring.subjects.by_id(envelope.subject)):
            return len(envelope.open(subject.write_key(envelope.credential, envelope.lease)))
    return 0
