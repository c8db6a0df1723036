"""The conversation sessions that the chat model has read, is to read, or failed on."""

import re
from typing import Annotated, get_args

from fastapi import APIRouter, Query

from mnemolog.schemas.errors import NotFound
from mnemolog.schemas.upkeep import Distillation, Distillations, DistillationsQuery, DistillationStatus
from mnemolog.service.context import Admin, Wired
from mnemolog.sinks.postgres import distillations
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.stores import Stores

router = APIRouter(prefix="/v1/distillations", tags=["Upkeep"])

_ALL = get_args(DistillationStatus)


@router.get("")
def list_distillations(
    query: Annotated[DistillationsQuery, Query()], admin: Admin, context: Wired
) -> Distillations:
    """By default those that failed, the latest first."""
    stores, subject = context.stores, None
    if query.user_id is not None and not (
        subject := stores.keyring.subjects.find(admin.tenant, query.user_id)
    ):
        return Distillations(distillations=[])
    statuses = [query.status] if query.status else _ALL if subject else ["retrying", "failed"]
    with stores.database.connection() as connection:
        found = distillations.read_progress(
            connection, admin.tenant, statuses, query.limit, subject_id=subject.id if subject else None
        )
        return Distillations(distillations=_named(stores, connection, found))


@router.post("/{id}/retry")
def retry_distillation(id: str, admin: Admin, context: Wired) -> Distillation:
    """Give the session to the model now, with a fresh count of attempts. One that is done stays so."""
    stores, found = context.stores, []
    now = stores.policies.now(admin.tenant)
    if re.fullmatch("[0-9a-f]{32}", id):
        with stores.database.connection() as connection:
            distillations.retry(connection, admin.tenant, id, now)
            found = _named(
                stores, connection, distillations.read_progress(connection, admin.tenant, _ALL, 1, id=id)
            )
    if not found:
        raise NotFound("There is no such distillation.")
    record_act(stores.database, admin, "distillation.retry", distillation=id)
    return found[0]


def _named(
    stores: Stores, connection: Connection, found: list[distillations.DistillationProgress]
) -> list[Distillation]:
    named = []
    for progress in found:
        if subject := stores.keyring.subjects.by_id(progress.subject):
            turns = distillations.read_turns(connection, subject, progress.session_hash, 1)
            session_id = turns[0].session_id if turns else None
            named.append(Distillation(user_id=subject.user_id, session_id=session_id, **progress._asdict()))
    return named
