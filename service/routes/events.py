"""Writing events, over HTTP or by a lease for Kafka."""

import asyncio
from collections.abc import Sequence

from fastapi import APIRouter, Request

from mnemolog.schemas.access import Credential
from mnemolog.schemas.event import new_id
from mnemolog.schemas.lease import LEASE_SECONDS, Lease, LeaseRequest, Leases
from mnemolog.schemas.outcome import PREDATES_ERASURE
from mnemolog.schemas.writes import EventsRequest, OutcomesRequest, Results
from mnemolog.service.context import Wired, Writer
from mnemolog.sinks.commands import Ticket
from mnemolog.sinks.keyring import Keyring

router = APIRouter(prefix="/v1", tags=["Events"])


@router.post("/events")
async def send_events(request: EventsRequest, writer: Writer, context: Wired, http: Request) -> Results:
    """Write up to 1,000 events. The outcomes come in their order, and a bad event is rejected alone."""
    context.limits.count_events(writer.tenant, len(request.events))
    wait = request.timeout if request.wait else 0
    former_ids = getattr(http.state, "former_ids", {})
    return Results(
        results=await context.writes.events(writer, request.events, wait, request.written_at, former_ids)
    )


@router.post("/outcomes")
async def get_outcomes(request: OutcomesRequest, writer: Writer, context: Wired) -> Results:
    """The outcomes of a user's events. An id that is not decided, or was never sent, is `accepted`."""
    tickets = await asyncio.to_thread(_tickets, context.stores.keyring, writer, request)
    return Results(results=await context.writes.outcomes(tickets, request.timeout if request.wait else 0))


@router.post("/leases")
def lease(request: LeaseRequest, writer: Writer, context: Wired) -> Leases:
    """The write keys with which a producer seals these users' events for Kafka."""
    for user_id in request.user_ids:
        writer.check_may_write_for(user_id)
    subjects, id = context.stores.keyring.subjects.ensure(writer.tenant, request.user_ids), new_id()
    return Leases(
        leases=[Lease.grant(subject, writer.id, id) for subject in subjects],
        expires_in=LEASE_SECONDS,
        bootstrap_servers=context.kafka_servers,
        kafka_login=context.agent_login,
        topic=context.stores.kafka.topics.events,
    )


def _tickets(keyring: Keyring, writer: Credential, request: OutcomesRequest) -> list[Ticket]:
    subject = keyring.subjects.find(writer.tenant, request.user_id)
    fingerprints: Sequence[str | None] = request.fingerprints or [None] * len(request.ids)
    tickets = [
        Ticket(id, subject, each, asker=writer) for id, each in zip(request.ids, fingerprints, strict=True)
    ]
    if subject is None or request.subject not in (None, subject.id):
        erased = keyring.subjects.erased_at(writer.tenant, request.user_id) is not None
        status, reason = ("erased", PREDATES_ERASURE) if erased else ("rejected", "the user has no events")
        for ticket in tickets:
            ticket.settle(status, reason)
    return tickets
