"""How a processor changes memories: by a command on the events topic, like any other writer."""

import time
from collections.abc import Generator
from concurrent.futures import Future
from datetime import UTC, datetime

from mnemolog.memory.commands.command import Command
from mnemolog.schemas.access import SYSTEM
from mnemolog.schemas.envelope import entry
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.log import find_logged
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.sinks.stores import Stores

_PATIENCE_SECONDS = 30.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.008, 0.05


class SubjectErased(Exception):
    """Nothing more is to be done for it."""


def post(stores: Stores, subject: Subject, command: Command) -> Future[None]:
    """The future is done once the command is safe in Kafka."""
    [sent] = stores.send(subject, SYSTEM, [entry(command.encode(), datetime.now(UTC), "command")])
    return sent


def sending(stores: Stores, subject: Subject, command: Command) -> Generator[None, None, Outcome | None]:
    """Yields until the command is decided. Returns None if one with its id had been decided before.

    Since each command waits for the last, a live write never queues behind more than one of a sender's.
    """
    wanted = subject.id, rows.event_hash(subject, command.id)
    with stores.database.connection() as connection:
        if find_logged(connection, [wanted]):
            return None
    sent = post(stores, subject, command)
    deadline, pause = time.monotonic() + _PATIENCE_SECONDS, _FIRST_PAUSE
    while True:
        time.sleep(pause)
        yield
        if sent.done():
            sent.result()
        with stores.database.connection() as connection:
            if logged := find_logged(connection, [wanted]).get(wanted):
                return logged.outcome(subject, command.id)
            if read_subjects(connection, [subject.id])[subject.id].fenced_at is not None:
                raise SubjectErased
        if time.monotonic() > deadline:
            raise ServiceUnavailable(f"The command {command.op} was not decided in time; is ingest running?")
        pause = min(1.5 * pause, _LONGEST_PAUSE)


def send(stores: Stores, subject: Subject, command: Command) -> None:
    for _ in sending(stores, subject, command):
        pass
