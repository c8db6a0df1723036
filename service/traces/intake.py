"""Picks from an export of spans the events that are still to be stored."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

from mnemolog.producers.importers.rows import Unreadable
from mnemolog.producers.importers.spans import read_spans
from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import InvalidRequest, NotPermitted, RequestTooLarge
from mnemolog.schemas.event import Event
from mnemolog.service.traces.turns import MAX_MESSAGES, Turn, TurnReader, event_id
from mnemolog.sinks.postgres.log import find_logged
from mnemolog.sinks.postgres.rows import event_hash
from mnemolog.sinks.postgres.traced_turns import first_sightings
from mnemolog.sinks.stores import Stores


@dataclass(slots=True)
class Intake:
    events: list[Event] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # one for each span that is rejected, in whole or in part


def take_in(stores: Stores, writer: Credential, export: Any, user_id: str | None) -> Intake:
    """A span with no messages is passed over."""
    try:
        spans = read_spans(export)
    except Unreadable as error:
        raise InvalidRequest(f"The body {error}.") from None
    subjects = stores.keyring.subjects
    reader = TurnReader(user_id or subjects.user_of(writer), datetime.now(UTC))
    erased_at = cache(partial(subjects.erased_at, writer.tenant))
    intake = Intake()
    turns: list[Turn] = []
    for span in spans:
        try:
            found, fault = reader.read(span)
            if found and (erased := erased_at(found[0].event.user_id)):
                if found[0].time < erased:
                    raise Unreadable("began before its user was erased")
                # History has no time of its own, so it may be from before the erasure.
                found = [turn for turn in found if turn.adder]
            turns += found
        except (Unreadable, NotPermitted) as error:
            fault = str(error)
        if fault:
            intake.faults.append(fault)
        if len(turns) > 2 * MAX_MESSAGES:
            raise RequestTooLarge(
                f"The spans hold over {2 * MAX_MESSAGES:,} turns. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."
            )
    if turns:
        intake.events = _not_stored(stores, writer.tenant, turns)
    return intake


def _not_stored(stores: Stores, tenant: str, turns: list[Turn]) -> list[Event]:
    """The log has the last word, so a request that failed half way can be sent again."""
    subjects = stores.keyring.subjects.ensure(tenant, [turn.event.user_id for turn in turns])
    places = [turn.place(subject) for turn, subject in zip(turns, subjects, strict=True)]
    named: dict[tuple[str, bytes], tuple[str, Event]] = {}
    with stores.database.connection() as connection:
        with first_sightings(connection, set(places)) as first:
            for turn, subject in zip(turns, subjects, strict=True):
                id = event_id(turn, subject, first)
                named.setdefault((subject.id, event_hash(subject, id)), (id, turn.event))
        logged = find_logged(connection, list(named))
    return [event.model_copy(update={"id": id}) for key, (id, event) in named.items() if key not in logged]
