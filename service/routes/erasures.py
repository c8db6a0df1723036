"""Asking for an erasure, and following it."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query

from mnemolog.schemas.access import Credential
from mnemolog.schemas.erasure import DELETE_TYPE, SINKS, Deletion, Erasure, ErasureRequest
from mnemolog.schemas.errors import NotFound, ServiceUnavailable
from mnemolog.schemas.fields import Id
from mnemolog.schemas.topics import cloud_event
from mnemolog.service.context import Eraser, Wired
from mnemolog.sinks.postgres import erasures
from mnemolog.sinks.stores import Stores

router = APIRouter(prefix="/v1/erasures", tags=["Erasure"])

_LOOK_SECONDS = 0.1


@router.post("")
async def erase(request: ErasureRequest, eraser: Eraser, context: Wired) -> Erasure:
    """Erase a user from every store. Nothing of theirs is returned or written once this answers."""
    deletion = await asyncio.to_thread(_begin, context.stores, eraser, request)
    loop = asyncio.get_running_loop()
    deadline = loop.time() + (request.timeout if request.wait else 0)
    while True:
        erasure = await asyncio.to_thread(_progress, context.stores, deletion)
        if erasure.status in ("purged", "no_data") or loop.time() >= deadline:
            return erasure
        await asyncio.sleep(_LOOK_SECONDS)


@router.get("")
def find_erasure(reference: Annotated[Id, Query()], eraser: Eraser, context: Wired) -> Erasure:
    """An erasure's progress, by the reference that it was asked for with."""
    return get_erasure(context.stores.keyring.ledger.id_of(eraser.tenant, reference), eraser, context)


@router.get("/{id}")
def get_erasure(id: str, eraser: Eraser, context: Wired) -> Erasure:
    """An erasure's progress, with each sink's receipt."""
    deletion = context.stores.keyring.ledger.get(id) if id.isascii() else None
    if deletion is None or deletion.tenant != eraser.tenant:
        raise NotFound("There is no such erasure.")
    return _progress(context.stores, deletion)


def _begin(stores: Stores, eraser: Credential, request: ErasureRequest) -> Deletion:
    now = datetime.now(UTC)
    # The ledger comes first. Once the request is there the erasure processor finishes it, even if
    # neither the fence nor the record below gets through.
    deletion = stores.keyring.ledger.erase_user(
        eraser.tenant, request.user_id, request.reference, eraser.agent, now
    )
    if deletion.subject is not None:
        with suppress(ServiceUnavailable), stores.database.connection() as connection:
            erasures.fence(connection, deletion.tenant, deletion.subject, now)
        record = cloud_event(DELETE_TYPE, deletion.subject, deletion.model_dump_json().encode())
        stores.kafka.send(stores.kafka.topics.deletes, record)
    return deletion


def _progress(stores: Stores, deletion: Deletion) -> Erasure:
    known = deletion.model_dump(include={"id", "scope", "reference", "requested_at"})
    if deletion.subject is None:
        return Erasure(status="no_data", **known)
    progress = None
    with suppress(ServiceUnavailable), stores.database.connection() as connection:
        progress = erasures.read_progress(connection, deletion.subject)
    if progress is None:
        return Erasure(status="accepted", waiting_for=list(SINKS), **known)
    status = "purged" if progress.purged_at else "shredded" if progress.shredded_at else "hidden"
    owing = [sink for sink in SINKS if all(receipt.sink != sink for receipt in progress.receipts)]
    return Erasure(status=status, receipts=progress.receipts, waiting_for=owing, **known)
