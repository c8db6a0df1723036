"""Sends a command on the events topic, and finds the outcome of a command or an event.

Whoever waits has a `Ticket`, is woken by the commit listener, and calls `look_up`: a processor through
`send`, and the service on its event loop.
"""

import threading
import time
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

from mnemolog.schemas.access import SYSTEM, Credential
from mnemolog.schemas.envelope import entry
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.outcome import PREDATES_ERASURE, Outcome
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.dead_letters import find_refused
from mnemolog.sinks.postgres.log import find_logged, read_notices
from mnemolog.sinks.postgres.memories import owners_of
from mnemolog.sinks.stores import Stores

# The longest wait between two looks, for when a notice is missed.
LOOK_SECONDS = 0.25
_TIMEOUT_SECONDS = 30.0


class Sendable(Protocol):
    """What is needed of a `memory.commands.Command`."""

    @property
    def id(self) -> str: ...

    def encode(self) -> bytes: ...


class SubjectErased(Exception):
    """Nothing more is to be done for it."""


@dataclass(slots=True)
class Ticket:
    """An event whose outcome is wanted. It has a subject, or else its outcome already."""

    id: str | None
    subject: Subject | None = None
    fingerprint: str | None = None
    outcome: Outcome | None = None
    asker: Credential | None = None  # is told nothing of memories that it may not see

    def settle(self, status: str, reason: str | None = None) -> None:
        self.outcome = Outcome(id=self.id, status=status, reason=reason)

    def result(self) -> Outcome:
        return self.outcome or Outcome(id=self.id, status="accepted")


def post(stores: Stores, subject: Subject, command: Sendable, credential: str = SYSTEM) -> Future[None]:
    """The future is done once the command is safe in Kafka."""
    [sent] = stores.send(subject, credential, [entry(command.encode(), datetime.now(UTC), "command")])
    return sent


def sending(stores: Stores, subject: Subject, command: Sendable) -> Generator[None, None, Outcome | None]:
    """Yields until the command is decided. Returns None if one with its id had been decided before.

    Since each command waits for the last, a live write never queues behind more than one of a sender's.
    """
    ticket, decided = Ticket(command.id, subject), threading.Event()
    if _is_decided(stores, subject, ticket):
        return None
    with stores.database.commits.watching([subject.id], lambda _: decided.set()):
        sent, deadline = post(stores, subject, command), time.monotonic() + _TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            decided.wait(LOOK_SECONDS)
            decided.clear()
            yield
            if sent.done():
                sent.result()
            if _is_decided(stores, subject, ticket):
                return ticket.outcome
    raise ServiceUnavailable("A command was not decided in time; is ingest running?")


def send(stores: Stores, subject: Subject, command: Sendable) -> None:
    for _ in sending(stores, subject, command):
        pass


def look_up(stores: Stores, tickets: Sequence[Ticket], seconds: float | None = None) -> None:
    """Settle the tickets whose events are decided or erased."""
    open_ = [(t, t.subject, t.id) for t in tickets if t.outcome is None and t.subject and t.id]
    if not open_:
        return
    wanted = [(subject.id, rows.event_hash(subject, id)) for _, subject, id in open_]
    with stores.database.connection(seconds) as connection:
        logged = find_logged(connection, wanted)
    undecided = {key[0] for key in wanted if key not in logged}
    erased = set(filter(stores.keyring.subjects.is_erased, undecided))
    for (ticket, subject, id), key in zip(open_, wanted, strict=True):
        found = logged.get(key)
        if subject.id in erased:
            ticket.settle("erased", PREDATES_ERASURE)
        elif found and ticket.fingerprint and found.body_hash != rows.body_hash(subject, ticket.fingerprint):
            ticket.settle("rejected", "id: was already used for an event with other fields")
        elif found:
            outcome, asker = found.outcome(subject, id), ticket.asker
            if asker is None or asker.agent == found.agent or _may_know(stores, asker, outcome):
                ticket.outcome = outcome
            else:
                ticket.settle("rejected", "id: was already used by another agent")


def settle_noticed(tickets: Sequence[Ticket], notices: Iterable[str]) -> None:
    """With no I/O, settle the tickets whose outcomes these notices bring. Any doubt is left to `look_up`."""
    logged = read_notices(notices)
    for ticket in tickets if logged else ():
        subject, id, asker = ticket.subject, ticket.id, ticket.asker
        if ticket.outcome is None and subject and id and ticket.fingerprint and asker:
            found = logged.get((subject.id, rows.event_hash(subject, id)))
            sent = asker.agent, rows.body_hash(subject, ticket.fingerprint)
            if found and (found.agent, found.body_hash) == sent:
                ticket.outcome = found.outcome(subject, id)


def settle_refused(stores: Stores, tickets: Sequence[Ticket]) -> None:
    """Settle the undecided tickets whose events were refused for their API key."""
    open_ = [(t, rows.event_hash(t.subject, t.id)) for t in tickets if not t.outcome and t.subject and t.id]
    if open_:
        with stores.database.connection(LOOK_SECONDS) as connection:
            reasons = find_refused(connection, [hash for _, hash in open_])
        for ticket, hash in open_:
            if hash in reasons:
                ticket.settle("rejected", f"{reasons[hash]}; send it again with a valid key")


def _is_decided(stores: Stores, subject: Subject, ticket: Ticket) -> bool:
    look_up(stores, [ticket])
    if ticket.result().status == "erased" and stores.keyring.subjects.is_erased(subject.id):
        raise SubjectErased
    return ticket.outcome is not None


def _may_know(stores: Stores, asker: Credential, outcome: Outcome) -> bool:
    """An event's memories all have one scope, so one of them stands for all."""
    id = outcome.memory_id or next((touched.id for touched in outcome.memories), None)
    if id is None:
        return True
    with stores.database.connection() as connection:
        return bool(owners_of(connection, asker.tenant, id, asker.audiences, deleted_too=False))
