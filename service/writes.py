"""Puts callers' events and commands on the events topic, and finds their outcomes."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

from mnemolog.memory.commands.command import NOT_FOUND, Command
from mnemolog.memory.guard.trust import NOT_PERMITTED
from mnemolog.schemas.access import Credential
from mnemolog.schemas.envelope import entry
from mnemolog.schemas.errors import (
    InvalidRequest,
    NotFound,
    NotPermitted,
    ServiceUnavailable,
    VersionConflict,
)
from mnemolog.schemas.event import Event, fingerprint
from mnemolog.schemas.fields import MAX_ID_CHARS, parse
from mnemolog.schemas.outcome import PREDATES_ERASURE, Outcome
from mnemolog.schemas.sealing import Subject
from mnemolog.schemas.writes import DEFAULT_WAIT_SECONDS
from mnemolog.service.limits import end_turn
from mnemolog.sinks.commands import LOOK_SECONDS, Ticket, look_up, post, settle_noticed, settle_refused
from mnemolog.sinks.keyring.subjects import OTHER_USER, reaches
from mnemolog.sinks.stores import Stores

_UNDATED = "its user was erased, and it has no time to show that it is from after that"


class Writes:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores

    async def events(
        self,
        writer: Credential,
        items: Sequence[Any],
        wait: float,
        written_at: datetime | None = None,
        former_ids: Mapping[str, str] | None = None,
    ) -> list[Outcome]:
        """Waits up to `wait` seconds for the decisions. A resend gets its first outcome even with 0.

        `former_ids` has, by an event's id, the one under which release 0.1.0 would have stored it.
        """
        tickets, sent = await asyncio.to_thread(self._send_events, writer, items, written_at, former_ids)
        return await self._finish(tickets, sent, wait)

    async def command(self, writer: Credential, subject: Subject, command: Command) -> Outcome:
        """Waits for the decision, and raises unless the command took effect or had nothing to do."""
        sent = [post(self._stores, subject, command, writer.id)]
        tickets = [Ticket(command.id, subject, fingerprint(command.encode()), asker=writer)]
        [outcome] = await self._finish(tickets, sent, DEFAULT_WAIT_SECONDS)
        return took_effect(outcome)

    async def outcomes(self, tickets: Sequence[Ticket], wait: float) -> list[Outcome]:
        await self._finish(tickets, [], wait)
        # After the wait, in which a resend may be decided. A fingerprint shows that the asker has resent it.
        if undecided := [ticket for ticket in tickets if not (ticket.outcome or ticket.fingerprint)]:
            with suppress(ServiceUnavailable):
                await asyncio.to_thread(settle_refused, self._stores, undecided)
        return [ticket.result() for ticket in tickets]

    async def _finish(
        self, tickets: Sequence[Ticket], sent: list[Future[None]], wait: float
    ) -> list[Outcome]:
        loop, decided = asyncio.get_running_loop(), asyncio.Event()
        ids = (ticket.subject.id for ticket in tickets if ticket.subject)
        notices: list[str] = []

        def notice(text: str) -> None:
            notices.append(text)
            decided.set()

        with self._stores.database.commits.watching(
            ids, lambda text: loop.call_soon_threadsafe(notice, text)
        ):
            end_turn()
            for acknowledgement in sent:
                await asyncio.wrap_future(acknowledgement)
            deadline = loop.time() + wait
            if not (sent and wait):
                await self._look(tickets, max(wait, LOOK_SECONDS))
            while any(t.outcome is None for t in tickets) and (left := deadline - loop.time()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, LOOK_SECONDS)):
                        await decided.wait()
                decided.clear()
                settle_noticed(tickets, notices)
                notices.clear()
                if any(ticket.outcome is None for ticket in tickets):
                    await self._look(tickets, max(left, LOOK_SECONDS))
        return [ticket.result() for ticket in tickets]

    async def _look(self, tickets: Sequence[Ticket], seconds: float) -> None:
        """The events are safe in Kafka, so while Postgres is unavailable they are simply `accepted`."""
        with suppress(TimeoutError, ServiceUnavailable):
            async with asyncio.timeout(seconds):
                await asyncio.to_thread(look_up, self._stores, tickets, seconds)

    def _send_events(
        self,
        writer: Credential,
        items: Sequence[Any],
        written_at: datetime | None,
        former_ids: Mapping[str, str] | None,
    ) -> tuple[list[Ticket], list[Future[None]]]:
        now, subjects = datetime.now(UTC), self._stores.keyring.subjects
        tickets, valid, former = [], [], []

        @cache
        def erased_at(user_id: str | None) -> datetime | None:
            subject = subjects.find(writer.tenant, user_id)
            return subject.not_before if subject else subjects.erased_at(writer.tenant, user_id)

        for item in items:
            tickets.append(ticket := Ticket(_id_of(item), asker=writer))
            try:
                event = parse(Event, item)
                event.refuse_future(now)
                body = event.encode()
                writer.check_may_write_for(event.user_id)
            except (InvalidRequest, NotPermitted) as error:
                ticket.settle("rejected", str(error))
                continue
            if not reaches(self._stores.keyring.root, writer, writer.tenant, event.user_id):
                ticket.outcome = Outcome(
                    id=ticket.id, status="rejected", rule=NOT_PERMITTED, reason=OTHER_USER
                )
                continue
            ticket.id, ticket.fingerprint = event.id, fingerprint(body)
            # Ingest refuses the dated ones too. Refusing here spares an erased user a new subject.
            if event.time and (erased := erased_at(event.user_id)) and event.time < erased:
                ticket.settle("erased", PREDATES_ERASURE)
                continue
            # A file's own date proves nothing, since a copy is new.
            if event.time is None and written_at and erased_at(event.user_id):
                ticket.settle("erased", _UNDATED)
                continue
            valid.append((ticket, event.user_id, body))
            if former_ids and event.id in former_ids:
                former.append((ticket, event.model_copy(update={"id": former_ids[event.id]})))
        if former:
            self._settle_stored(writer, former)
            valid = [each for each in valid if each[0].outcome is None]
        entries: defaultdict[Subject, list[bytes]] = defaultdict(list)
        found = subjects.ensure(writer.tenant, [user_id for _, user_id, _ in valid])
        for (ticket, _, body), subject in zip(valid, found, strict=True):
            ticket.subject = subject
            entries[subject].append(entry(body, now))
        return tickets, [
            sent for s, group in entries.items() for sent in self._stores.send(s, writer.id, group)
        ]

    def _settle_stored(self, writer: Credential, former: list[tuple[Ticket, Event]]) -> None:
        """Gives a ticket the outcome of its former self. Other content under that id was another source's."""
        find = self._stores.keyring.subjects.find
        earlier = [
            Ticket(event.id, find(writer.tenant, event.user_id), fingerprint(event.encode()), asker=writer)
            for _, event in former
        ]
        look_up(self._stores, earlier)
        for (ticket, _), found in zip(former, earlier, strict=True):
            if found.outcome and found.outcome.status != "rejected":
                ticket.outcome = found.outcome


def took_effect(outcome: Outcome) -> Outcome:
    """For the routes that answer with a memory or an error, not with an outcome."""
    if outcome.status == "accepted":
        raise ServiceUnavailable(
            "The change is safe in Kafka but not decided yet. "
            "Retry with the same Idempotency-Key, or read again."
        )
    if outcome.status == "conflict":
        raise VersionConflict(f"The memory has changed: {outcome.reason}. Read it again.")
    if outcome.status == "erased" or outcome.rule == NOT_FOUND:
        raise NotFound("There is no such memory.")
    if outcome.rule == NOT_PERMITTED:
        raise NotPermitted(outcome.reason)
    if outcome.status == "rejected":
        raise InvalidRequest(outcome.reason)
    return outcome


def _id_of(item: Any) -> str | None:
    id = item.get("id") if isinstance(item, dict) else None
    return id if isinstance(id, str) and len(id) <= MAX_ID_CHARS and id.isprintable() else None
