"""Opens, decides and commits the events topic, one transaction a batch."""

import logging
import math
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice

import psycopg

from mnemolog.memory.step import Step
from mnemolog.perception.perceive import warm_up
from mnemolog.perception.stages import Staged, in_stages
from mnemolog.schemas.envelope import Entry, UnreadableEnvelope
from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired, describe_failure
from mnemolog.schemas.sealing import Subject
from mnemolog.schemas.status import DEAD_LETTER_TYPE, DeadLetter
from mnemolog.schemas.topics import cloud_event
from mnemolog.sinks import metrics
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres.dead_letters import add_dead_letters
from mnemolog.sinks.postgres.log import find_logged, read_offsets, save_offsets
from mnemolog.sinks.postgres.rows import event_hash
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.ingest.commit import commit_steps
from mnemolog.stream_processors.ingest.lookahead import Deciding, Lookahead
from mnemolog.stream_processors.ingest.steps import to_steps
from mnemolog.stream_processors.ingest.unseal import Opened, UnreadableRecord, open_record
from mnemolog.stream_processors.processor import Processor

# Faults of a store or of its set-up, not of a record: these are retried, and never dead-lettered.
_OUTAGES = (ServiceUnavailable, SetupRequired, psycopg.ProgrammingError, psycopg.InternalError, MemoryError)
_CATCH_UP_RECORDS = 10
_BEHIND_BYTES = 16 * 1024  # a batch of this size takes longer than a waited write
_EVENTS_AHEAD_AT_ONCE = 16
_BROKER_CLOCK_SECONDS = 1.0  # how far behind this one it may be

logger = logging.getLogger(__name__)


class Ingest(Processor):
    name = "ingest"
    max_batch_bytes = 128 * 1024
    patience_seconds = 60.0

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self.topics = [stores.kafka.topics.events]
        self._next_offsets: dict[int, int] = {}
        self._lookahead = Lookahead(stores, self._decide_ahead)

    def start(self) -> None:
        warm_up()
        self._stores.check_keyring()

    def assign(self, partitions: Collection[int]) -> None:
        self._lookahead.partitions = partitions

    def handle(self, batch: Sequence[KafkaMessage]) -> None:
        records = self._without_gaps(batch)
        while part := list(islice(records, max(len(batch), _CATCH_UP_RECORDS))):
            if sum(len(record.value or b"") for record in part) > _BEHIND_BYTES:
                self._lookahead.wake()
            found = []
            for record in part:
                self._lookahead.give_way()
                if opened := open_record(self._stores.keyring, record):
                    found.append(opened)
            self._commit_or_isolate(self._without_decided(found), part)
            self._next_offsets.update((record.partition, record.offset + 1) for record in part)
            self._lookahead.decided = dict(self._next_offsets)

    def _without_gaps(self, batch: Sequence[KafkaMessage]) -> Iterator[KafkaMessage]:
        """Postgres knows how far each partition is decided. Whatever Faust has skipped since, in a
        rebalance or because Postgres was restored, is fetched and goes first."""
        expected = dict(self._next_offsets)
        for record in batch:
            if record.offset > expected.get(record.partition, 0):
                with self._stores.database.connection() as connection:
                    decided = read_offsets(connection).get(record.partition, 0)
                start = max(decided, expected.get(record.partition, 0))
                if start < record.offset:
                    yield from self._stores.kafka.read(self.topics[0], record.partition, start, record.offset)
            expected[record.partition] = record.offset + 1
            yield record

    def _commit_or_isolate(
        self, found: Sequence[Opened | UnreadableRecord], records: Sequence[KafkaMessage]
    ) -> None:
        """An event on which the rules fail must not delay the others, even those of its own record.

        The offsets of `records` are saved with the last of `found`.
        """
        try:
            self._commit(records, found)
        except _OUTAGES:
            raise
        except Exception as error:  # noqa: BLE001
            if halves := _halves(found):
                self._commit_or_isolate(halves[0], [])
                self._commit_or_isolate(halves[1], records)
            else:
                detail = describe_failure(error)
                self._stores.note_damage(error)
                self._commit(
                    records, [UnreadableRecord(f.record, "failed", detail, f.subject) for f in found]
                )

    def _commit(self, records: Sequence[KafkaMessage], found: Sequence[Opened | UnreadableRecord]) -> None:
        works: list[Staged[Step]] = []
        unreadable = [one for one in found if isinstance(one, UnreadableRecord)]
        for opened in (one for one in found if isinstance(one, Opened)):
            made, fault = self._steps(opened)
            works += made
            if fault is not None:
                unreadable.append(UnreadableRecord(opened.record, fault.cause, str(fault), opened.subject))
        steps = in_stages(works, self._lookahead.give_way)
        letters = [_dead_letter(one, datetime.now(UTC)) for one in unreadable]
        # Dead letters go out first: a crash before the commit repeats them, and cannot lose them.
        self._publish(letters)
        with self._stores.database.transaction() as connection:
            statuses = commit_steps(connection, steps, self._lookahead.give_way) if steps else []
            if letters:
                add_dead_letters(
                    connection, list(zip(letters, map(_refused_hashes, unreadable), strict=True))
                )
            positions = [(record.partition, record.offset) for record in records]
            save_offsets(connection, positions, {step.subject.id for step in steps})
        _count(statuses)

    def _decide_ahead(self, records: Sequence[KafkaMessage]) -> Deciding:
        """As far as the first record that does not open. Dead letters are made only in the topic's order."""
        opened = []
        for record in records:
            if not isinstance(one := open_record(self._stores.keyring, record), Opened):
                break
            opened.append(one)
        works = [work for one in opened for work in self._steps(one)[0]]
        for start in range(0, len(works), _EVENTS_AHEAD_AT_ONCE):
            if start:
                yield
            steps = in_stages(works[start : start + _EVENTS_AHEAD_AT_ONCE])
            with self._stores.database.transaction() as connection:
                statuses = commit_steps(connection, steps)
                save_offsets(connection, [], {step.subject.id for step in steps})
            _count(statuses)
        return len(opened)

    def _without_decided(self, found: list[Opened | UnreadableRecord]) -> list[Opened | UnreadableRecord]:
        """Spares the work on events that went ahead. Only the log can vouch for that."""
        ahead = [one for one in found if isinstance(one, Opened) and self._lookahead.went_ahead(one.record)]
        if not ahead:
            return found
        wanted = {id(one): [_log_key(one.subject, entry) for entry in one.entries] for one in ahead}
        with self._stores.database.connection() as connection:
            logged = find_logged(connection, [key for keys in wanted.values() for key in keys if key])
        done = {place for place, keys in wanted.items() if all(key in logged for key in keys)}
        return [one for one in found if id(one) not in done]

    def _steps(self, opened: Opened) -> tuple[list[Staged[Step]], UnreadableEnvelope | None]:
        policies, tenant = self._stores.policies, opened.subject.tenant
        waited = time.time() - (opened.record.timestamp or math.inf) - _BROKER_CLOCK_SECONDS
        return to_steps(opened, policies.get(tenant), policies.now(tenant), timedelta(seconds=max(waited, 0)))

    def _publish(self, letters: Sequence[DeadLetter]) -> None:
        kafka = self._stores.kafka
        for letter in letters:
            logger.warning("Dead letter %s: %s (%s)", letter.id, letter.cause, letter.detail)
        records = [cloud_event(DEAD_LETTER_TYPE, d.subject, d.model_dump_json().encode()) for d in letters]
        kafka.publish(kafka.topics.dead_letters, records)


def _count(statuses: Sequence[str]) -> None:
    for status, count in Counter(statuses).items():
        metrics.events.labels(status).inc(count)


def _log_key(subject: Subject, entry: Entry) -> tuple[str, bytes] | None:
    return None if entry.id is None else (subject.id, event_hash(subject, entry.id))


def _halves(found: Sequence[Opened | UnreadableRecord]) -> list[Sequence[Opened | UnreadableRecord]]:
    """None are left once it is down to one entry."""
    if len(found) > 1:
        return [found[: len(found) // 2], found[len(found) // 2 :]]
    if found and isinstance(one := found[0], Opened) and (middle := len(one.entries) // 2):
        return [[replace(one, entries=part)] for part in (one.entries[:middle], one.entries[middle:])]
    return []


def _refused_hashes(unreadable: UnreadableRecord) -> list[bytes]:
    subject = unreadable.subject
    return [event_hash(subject, id) for id in unreadable.refused_ids] if subject else []


def _dead_letter(unreadable: UnreadableRecord, now: datetime) -> DeadLetter:
    record, subject = unreadable.record, unreadable.subject
    return DeadLetter(
        id=f"{record.partition}-{record.offset}",
        cause=unreadable.cause,
        detail=unreadable.detail,
        tenant=subject.tenant if subject else None,
        subject=subject.id if subject else None,
        size=len(record.value or b""),
        time=now,
        retryable=unreadable.cause != "not_sealed",
    )
