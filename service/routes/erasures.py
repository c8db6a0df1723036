"""Asking for an erasure, and following it."""

import asyncio
import re
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query

from mnemolog.compliance.erasure.request import dry_run, enter_request, hide_now, warning_for
from mnemolog.compliance.erasure.results import describe
from mnemolog.compliance.mentions import find_mentions
from mnemolog.schemas.certificate import SigningKey
from mnemolog.schemas.erasure import (
    FINISHED,
    Erasure,
    ErasureRequest,
    Erasures,
    ErasuresQuery,
    Mentions,
    MentionsRequest,
)
from mnemolog.schemas.errors import NotFound, ServiceUnavailable
from mnemolog.service.context import Auditor, Context, Eraser, Reader, Wired
from mnemolog.sinks.keyring.ledger import listed_as

router = APIRouter(prefix="/v1", tags=["Erasure"])

_LOOK_SECONDS = 0.1


@router.post("/erasures")
async def erase(request: ErasureRequest, eraser: Eraser, context: Wired) -> Erasure:
    """Erase from every store. Once the status is `hidden`, nothing that it covers is returned or written."""
    stores, loop = context.stores, asyncio.get_running_loop()
    deadline = loop.time() + request.timeout
    if request.dry_run:
        return await asyncio.to_thread(dry_run, stores, eraser, request)
    deletion, repeated = entered = await asyncio.to_thread(enter_request, stores, eraser, request)
    context.shared.announce_erasure()
    if request.session_id and deletion.subject and not repeated:
        await asyncio.to_thread(_drop_session_state, context, deletion.subject, request.session_id)
    # A wide scope may outlast the request. Its thread goes on.
    hiding = asyncio.to_thread(hide_now, stores, eraser, deletion)
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.shield(hiding), max(request.timeout, 2.0))
    while True:
        erasure = await asyncio.to_thread(describe, stores, context.terms, deletion)
        if erasure.status in FINISHED or not request.wait or loop.time() >= deadline:
            break
        await asyncio.sleep(_LOOK_SECONDS)
    context.shared.announce_erasure()  # again, since a tenant's users are cut off one after another
    warning = await asyncio.to_thread(warning_for, stores, eraser, request, entered)
    return erasure.model_copy(update={"repeated": repeated, "warning": warning or erasure.warning})


@router.post("/mentions")
def mentions(request: MentionsRequest, auditor: Auditor, context: Wired) -> Mentions:
    """The memories of any user, status or visibility that have one of these names or ids, in any version."""
    page = find_mentions(context.stores, auditor, request)
    context.audit.saw(auditor, "mentions", page.memories)
    return page


@router.get("/erasures")
def list_erasures(
    query: Annotated[ErasuresQuery, Query()], eraser: Eraser, context: Wired
) -> Erasure | Erasures:
    """With `reference`, its last erasure. Without, a page of the tenant's erasures, the newest first."""
    stores, ledger = context.stores, context.stores.keyring.ledger
    if query.reference is not None:
        if not (found_under := ledger.under(eraser.tenant, query.reference)):
            raise NotFound("There is no such erasure.")
        return describe(stores, context.terms, found_under[-1])
    opened = (
        {each.id: each for each in ledger.open_deletions() if each.tenant == eraser.tenant}
        if query.open
        else {}
    )
    places = (
        sorted(map(listed_as, opened.values()), reverse=True) if query.open else ledger.listed(eraser.tenant)
    )
    places = [place for place in places if query.cursor is None or place < query.cursor]
    found = (opened.get(place[-32:]) or ledger.get(place[-32:]) for place in places[: query.limit])
    return Erasures(
        erasures=[describe(stores, context.terms, deletion) for deletion in found if deletion],
        next_cursor=places[query.limit - 1] if len(places) > query.limit else None,
    )


@router.get("/erasures/{id}")
def get_erasure(id: str, eraser: Eraser, context: Wired) -> Erasure:
    """An erasure's progress, with each sink's receipt and, once it is purged, the certificate."""
    deletion = context.stores.keyring.ledger.get(id) if re.fullmatch(r"[0-9a-f]{32}", id) else None
    if deletion is None or deletion.tenant != eraser.tenant:
        raise NotFound("There is no such erasure.")
    return describe(context.stores, context.terms, deletion)


@router.get("/signing-key")
def get_signing_key(_: Reader, context: Wired) -> SigningKey:
    """The public key that checks certificates and checkpoints. Keep a copy apart from the deployment."""
    return SigningKey.of(context.stores.keyring.root.signing_key.public_key())


def _drop_session_state(context: Context, subject_id: str, session_id: str) -> None:
    """It is not in Postgres, so nothing else hides it before the cache sink comes by."""
    with suppress(ServiceUnavailable):
        if subject := context.stores.keyring.subjects.by_id(subject_id):
            context.session_state.drop(subject, session_id)
