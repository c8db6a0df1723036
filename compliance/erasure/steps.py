"""One erasure from its entry in the ledger to its certificate.

Every step can be repeated, and is noted in Postgres only when it is whole. So after a crash, in any process,
it goes on from the last step that was noted.
"""

import time
from collections.abc import Callable, Generator, Iterator
from datetime import UTC, datetime, timedelta

from mnemolog.compliance.erasure.fence import hide, pages, shut_out
from mnemolog.compliance.erasure.purge import announce, purge_rest, purge_subject
from mnemolog.compliance.erasure.results import awaited_sinks, result_of
from mnemolog.schemas.erasure import RESULT_TYPE, Deletion, Erasure, Terms
from mnemolog.schemas.topics import cloud_event
from mnemolog.sinks.keyring.ledger import Open
from mnemolog.sinks.keyring.subjects import GRACE_SECONDS
from mnemolog.sinks.postgres import erasures
from mnemolog.sinks.postgres.erasures import ErasureProgress, Step
from mnemolog.sinks.postgres.in_flight import OUTBOUND
from mnemolog.sinks.postgres.log import find_logged, read_offsets
from mnemolog.sinks.postgres.reads import drop_late_reads
from mnemolog.sinks.stores import Stores

# The service that took the request is hiding it. The processor leaves it that long.
_HEAD_START = timedelta(seconds=2)
# By then a plain DELETE's command is on the events topic, or never will be.
_SENT_WITHIN = timedelta(seconds=60)
_FIRST_REMINDER_SECONDS = 15.0
# In a burst the sinks are behind, and reminders would only add to their work.
_REMINDER_SECONDS_FOR_EACH_OPEN = 0.25
_LAST_REMINDER_SECONDS = 3600.0
_LOOK_SECONDS = 0.1

# Each item is how many seconds may pass before the next; 0 means that there is more to do at once.
Pauses = Iterator[float]


class Rewound(Exception):
    """Postgres has lost a step that was noted: begin again."""


def carry_out(
    stores: Stores, terms: Terms, opened: Open, count_open: Callable[[], int] = lambda: 1
) -> Pauses:
    deletion, ledger = opened.deletion, stores.keyring.ledger
    if deletion.plain and ledger.get(deletion.id) is None:
        yield from _await_command(stores, deletion)
        if not _was_applied(stores, deletion):
            ledger.close(deletion)
            return
    ledger.enter(deletion)
    result = ledger.result(deletion.id)
    if result is None:
        unconfirmed = [] if deletion.found_nothing else (yield from _to_purged(stores, opened, count_open))
        result = ledger.conclude(result_of(stores, terms, deletion, unconfirmed))
    _close(stores, deletion, result)


def _to_purged(
    stores: Stores, opened: Open, count_open: Callable[[], int]
) -> Generator[float, None, list[str]]:
    deletion, shredder = opened.deletion, stores.keyring.ledger.shredder
    # 1. Hidden. The fence comes before the purge, so that nothing is written after it.
    while not _read(stores, deletion) and not deletion.plain and _age(deletion) < _HEAD_START:
        yield _LOOK_SECONDS
    if not _read(stores, deletion):
        yield from (0 for _ in hide(stores, deletion))
    with stores.database.connection() as connection:
        subjects = erasures.subjects_of(connection, deletion.id)
    erased = shredder.covered(deletion) if deletion.whole else []
    subjects = [*erased, *deletion.mentioning] if deletion.whole else subjects
    if not _progress(stores, deletion).announced_at:
        for page in pages(subjects):
            # 2. The keys. From here on every sealed copy is unreadable, wherever it lies.
            parts = {subject: deletion.for_subject(subject) for subject in page}
            if whole := [subject for subject, part in parts.items() if part.whole]:
                # Again, for a subject that was being made while its tenant was hidden.
                shut_out(stores, deletion, whole)
                shredder.shred(whole)
            # 3. Postgres's rows. From here on no writer can read them, and pass them to another sink.
            for subject, part in parts.items():
                if part.whole:
                    purge_subject(stores, part, subject)
                while not part.whole and not purge_rest(stores, part, subject):
                    yield 1.0
                yield 0
            # 4. The delete topic, on which every other sink purges.
            announce(stores, opened, page, first=True)
        _reach(stores, deletion, "announced")
    # 5. Shredded. A process that has not dropped its copy of a key by now has stopped using it.
    if deletion.destroys_keys and not _progress(stores, deletion).shredded_at:
        while left := _left(stores, deletion, timedelta(seconds=GRACE_SECONDS)):
            yield left
        with stores.database.connection() as connection:
            drop_late_reads(connection, erased)
        _reach(stores, deletion, "shredded")
    shredder.dropped(erased)
    # 6. Purged, once every sink has answered, and no request with the text is still on its way to a model.
    unconfirmed = yield from _await_receipts(stores, opened, count_open)
    sending = stores.in_flight.locks(OUTBOUND, subjects)
    while sending:
        yield 2 * _LOOK_SECONDS
        sending &= stores.in_flight.locks(OUTBOUND, subjects)
    _reach(stores, deletion, "purged")
    return unconfirmed


def _await_receipts(
    stores: Stores, opened: Open, count_open: Callable[[], int]
) -> Generator[float, None, list[str]]:
    """Gives the outside sinks that were removed before they answered."""
    deletion, began = opened.deletion, time.monotonic()
    remind_after = _FIRST_REMINDER_SECONDS
    reminded = began
    while True:
        with stores.database.connection() as connection:
            pending = erasures.read_receipts(connection, deletion.id).pending
        # After the receipts: a database that was restored meanwhile lists none, and must not pass for done.
        if not _progress(stores, deletion).announced_at:
            raise Rewound
        if not awaited_sinks(stores, deletion, pending):
            return pending
        backlog = min(_REMINDER_SECONDS_FOR_EACH_OPEN * count_open(), _LAST_REMINDER_SECONDS)
        if time.monotonic() - reminded > max(remind_after, backlog):
            yield from _remind(stores, opened)
            reminded, remind_after = time.monotonic(), min(2 * remind_after, _LAST_REMINDER_SECONDS)
        yield min(5.0, max(_LOOK_SECONDS, (time.monotonic() - began) / 10))


def _remind(stores: Stores, opened: Open) -> Pauses:
    """A sink may have crashed with the request, or have been down for longer than the topic keeps it."""
    with stores.database.connection() as connection:
        subjects = erasures.subjects_of(connection, opened.deletion.id, pending=True)
    for page in pages(subjects):
        announce(stores, opened, page, first=False)
        yield 0


def _close(stores: Stores, deletion: Deletion, result: Erasure) -> None:
    """The ledger's entry is closed last, so a crash before that publishes the result again."""
    if not deletion.plain:
        record = cloud_event(
            RESULT_TYPE, deletion.reference or deletion.id, result.model_dump_json().encode()
        )
        stores.kafka.publish(stores.kafka.topics.erasure_results, [record])
    with stores.database.connection() as connection:
        erasures.tidy(connection, deletion.id)
    stores.keyring.ledger.close(deletion)


def _was_applied(stores: Stores, deletion: Deletion) -> bool | None:
    """None while a plain DELETE's command is undecided."""
    assert deletion.subject is not None and deletion.event_hash is not None
    place = deletion.subject, bytes.fromhex(deletion.event_hash)
    subject = stores.keyring.subjects.by_id(deletion.subject)
    if subject is None:
        return False
    with stores.database.connection() as connection:
        logged = find_logged(connection, [place]).get(place)
    if logged is None:
        return None
    outcome = logged.outcome(subject, "")
    return any((each.id, each.action) == (deletion.memory_id, "deleted") for each in outcome.memories)


def _await_command(stores: Stores, deletion: Deletion) -> Pauses:
    """Until a plain DELETE's command is decided, or all is that was sent while it could have been."""
    ends = None
    while _was_applied(stores, deletion) is None:
        if ends is None and _age(deletion) > _SENT_WITHIN:
            ends = stores.kafka.offsets(stores.kafka.topics.events)
        if ends is not None:
            with stores.database.connection() as connection:
                decided = read_offsets(connection)
            if all(decided.get(partition, 0) >= end for partition, end in ends.items()):
                return
        yield _LOOK_SECONDS if ends is None else 5.0


def _read(stores: Stores, deletion: Deletion) -> ErasureProgress | None:
    with stores.database.connection() as connection:
        return erasures.read_progress(connection, deletion.id)


def _progress(stores: Stores, deletion: Deletion) -> ErasureProgress:
    if (progress := _read(stores, deletion)) is None:
        raise Rewound
    return progress


def _reach(stores: Stores, deletion: Deletion, step: Step) -> None:
    with stores.database.connection() as connection:
        erasures.reached(connection, deletion.id, step)


def _left(stores: Stores, deletion: Deletion, since_hidden: timedelta) -> float:
    progress = _progress(stores, deletion)
    return max(0.0, (progress.hidden_at + since_hidden - progress.now).total_seconds())


def _age(deletion: Deletion) -> timedelta:
    return abs(datetime.now(UTC) - deletion.requested_at)
