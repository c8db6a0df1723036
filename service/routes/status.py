"""Health."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from mnemolog.schemas.access import DEFAULT_TENANT
from mnemolog.schemas.activity import Activity, ActivityQuery
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.status import Part, Pipeline, Status
from mnemolog.service.activity import read_activity
from mnemolog.service.context import Auditor, Reader, Wired
from mnemolog.sinks.consumer_groups import read_standings

router = APIRouter(tags=["Operations"])


@router.get("/v1/status")
async def get_status(reader: Reader, context: Wired) -> Status:
    """The health of each part, the work that is still pending, and the writes that wait for a review."""
    operator = reader.tenant == DEFAULT_TENANT and reader.may("administer")
    status, held = await asyncio.gather(
        context.health.status(), context.health.held(None if operator else reader.tenant)
    )
    return status.model_copy(update={"held": held})


@router.get("/v1/pipeline")
def get_pipeline(_: Auditor, context: Wired) -> Pipeline:
    """Each processor's workers, progress and lag."""
    return Pipeline(stages=read_standings(context.stores.kafka))


@router.get("/v1/activity")
def get_activity(query: Annotated[ActivityQuery, Query()], auditor: Auditor, context: Wired) -> Activity:
    """Events, recalls and backlogs over the last minutes. Every service process gives the same answer."""
    operator = auditor.tenant == DEFAULT_TENANT and auditor.may("administer")
    return read_activity(context.stores, context.turns, None if operator else auditor.tenant, query.seconds)


@router.get("/healthz")
async def is_alive() -> Part:
    """The process answers. It needs no key."""
    return Part(healthy=True)


@router.get("/readyz")
async def is_ready(context: Wired) -> Part:
    """Postgres and the keyring answer, which is all that a read needs. It needs no key."""
    for name in ("postgres", "keyring"):
        if not (await context.health.part(name)).healthy:
            raise ServiceUnavailable(f"The service cannot use {name} yet; `mnemolog status` says why.")
    return Part(healthy=True)
