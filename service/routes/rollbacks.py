"""Savepoints and rollback."""

import asyncio

from fastapi import APIRouter

from mnemolog.schemas.access import Credential
from mnemolog.schemas.audit import Rollback, RollbackRequest, Savepoint, SavepointRequest, Savepoints
from mnemolog.schemas.errors import InvalidRequest, NotFound
from mnemolog.schemas.fields import Name
from mnemolog.service.context import Admin, Context, Wired
from mnemolog.service.rollback import RollingBack
from mnemolog.sinks.postgres import rollback
from mnemolog.sinks.postgres.acts import record_act

router = APIRouter(prefix="/v1", tags=["Audit"])


@router.post("/savepoints", status_code=201)
def create_savepoint(request: SavepointRequest, admin: Admin, context: Wired) -> Savepoint:
    """Name this moment, for the whole tenant. Events that are not decided yet come after it."""
    stores = context.stores
    savepoint = Savepoint(name=request.name, time=stores.policies.now(admin.tenant), operator=admin.agent)
    with stores.database.connection() as connection:
        if not rollback.add_savepoint(connection, admin.tenant, savepoint):
            raise InvalidRequest("name: is taken; choose another, or delete that savepoint")
    record_act(stores.database, admin, "savepoint.create", name=request.name)
    return savepoint


@router.get("/savepoints")
def list_savepoints(admin: Admin, context: Wired) -> Savepoints:
    """Oldest first."""
    with context.stores.database.connection() as connection:
        return Savepoints(savepoints=rollback.read_savepoints(connection, admin.tenant))


@router.delete("/savepoints/{name}", status_code=204)
def delete_savepoint(name: Name, admin: Admin, context: Wired) -> None:
    """Only the name goes."""
    with context.stores.database.connection() as connection:
        if not rollback.drop_savepoint(connection, admin.tenant, name):
            raise NotFound("There is no such savepoint.")
    record_act(context.stores.database, admin, "savepoint.delete", name=name)


@router.post("/rollbacks")
async def roll_back(request: RollbackRequest, admin: Admin, context: Wired) -> Rollback:
    """Undo changes to a memory, a user's memories or an agent's writes, as new versions.

    An agent's rollback goes a page of users at a time: call again with `next_cursor`. A repeat is harmless.
    """
    work = RollingBack(context.stores, context.writes, admin, request)
    answer = await work.page()
    await asyncio.to_thread(_note, context, admin, request, work, answer)
    return answer


def _note(
    context: Context, admin: Credential, request: RollbackRequest, work: RollingBack, answer: Rollback
) -> None:
    """The answer shows memories' texts, so even a dry run is a read."""
    seen = [(m.user_id, m.memory_id, v) for m in answer.memories for v in (m.version, m.to_version) if v]
    context.audit.saw_versions(admin, "rollback", seen)
    if not request.dry_run:
        record_act(
            context.stores.database,
            admin,
            "rollback.run",
            subject=work.subjects[0].id if work.subjects and (request.user_id or request.memory_id) else None,
            count=sum(each.action != "kept" for each in answer.memories),
            **request.model_dump(exclude={"user_id", "dry_run", "cursor"}, exclude_none=True),
        )
