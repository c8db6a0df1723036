"""The records of the events topic that could not be read."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query

from mnemolog.schemas.envelope import EVENTS_TYPE
from mnemolog.schemas.errors import InvalidRequest, NotFound
from mnemolog.schemas.status import DeadLetter, DeadLetters
from mnemolog.schemas.topics import cloud_event
from mnemolog.service.context import Admin, Wired
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.postgres.dead_letters import kept_record, mark_retried, read_dead_letters

router = APIRouter(prefix="/v1/dead-letters", tags=["Operations"])


@router.get("")
def list_dead_letters(
    admin: Admin, context: Wired, limit: Annotated[int, Query(ge=1, le=10_000)] = 1_000
) -> DeadLetters:
    """Those not yet retried come first, the newest first."""
    with context.stores.database.connection() as connection:
        return DeadLetters(dead_letters=read_dead_letters(connection, admin.tenant, limit))


@router.post("/{id}/retry")
def retry_dead_letter(
    id: Annotated[str, Path(pattern=r"^\d+-\d+$")], admin: Admin, context: Wired
) -> DeadLetter:
    """Put the record on the events topic again. Those of its events that were decided stay as they are."""
    kafka, database = context.stores.kafka, context.stores.database
    with database.connection() as connection:
        letter = next(iter(read_dead_letters(connection, admin.tenant, 1, id)), None)
    if letter is None:
        raise NotFound("There is no such dead letter.")
    if not letter.retryable:
        raise InvalidRequest(
            "This record is not a sealed envelope. Send its events with a Producer or over HTTP."
            if letter.cause == "not_sealed"
            else "This record's API key would be refused again. Send its events with a key that may write."
        )
    partition, offset = letter.place
    # Kafka first: a record is copied to Postgres before it is trimmed.
    in_topic = offset < kafka.offsets(kafka.topics.events).get(partition, 0)
    found = list(kafka.read(kafka.topics.events, partition, offset, offset + 1)) if in_topic else []
    with database.connection() as connection:
        sealed = found[0].value if found else kept_record(connection, letter)
    if sealed is None:
        raise NotFound("The record has left the events topic: it was retried before, or Kafka was lost.")
    kafka.publish(kafka.topics.events, [cloud_event(EVENTS_TYPE, letter.subject, sealed)])
    letter.retried_at = datetime.now(UTC)
    with database.connection() as connection:
        mark_retried(connection, letter, letter.retried_at)
    record_act(database, admin, "dead_letter.retry", subject=letter.subject, letter=letter.id)
    return letter
