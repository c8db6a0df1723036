"""Checkpoints, and the sweeps that verify the log, replay it, reconcile Milvus and read turns again."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from fastapi import APIRouter

from mnemolog.compliance.audit import checkpoints
from mnemolog.compliance.audit.verify import verify_subjects, verify_tenant
from mnemolog.compliance.recovery.reconcile import rebuild_indexes, reconcile_soon, reconcile_subjects
from mnemolog.compliance.recovery.replay import replay_subjects
from mnemolog.compliance.reperceive import reperceive_subjects
from mnemolog.schemas.access import DEFAULT_TENANT, Credential
from mnemolog.schemas.errors import InvalidRequest, NotFound, NotPermitted
from mnemolog.schemas.integrity import (
    Checkpoint,
    CheckpointRequest,
    Damage,
    HeadsRequest,
    Reconciliation,
    RepairRequest,
    Reperception,
    Replay,
    Sweep,
    SweepRequest,
    Verification,
)
from mnemolog.service.context import Admin, Auditor, Wired
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.postgres.chains import count_subjects, subject_groups
from mnemolog.sinks.stores import Stores

router = APIRouter(prefix="/v1", tags=["Audit"])

_PAGE_SECONDS = 1.0

Found = TypeVar("Found", bound=Sweep)


@router.post("/checkpoints")
def make_checkpoint(request: CheckpointRequest, auditor: Auditor, context: Wired) -> Checkpoint:
    """Sign the head of each of the tenant's chains. Keep the answer where Postgres's admins cannot reach."""
    if request.accept_damage and not auditor.may("administer"):
        raise NotPermitted("accept_damage needs a key with the role admin.")
    stores, tenant = context.stores, _tenant(auditor, request.tenant) or auditor.tenant
    if tenant != auditor.tenant and tenant not in checkpoints.all_tenants(stores):
        raise NotFound("There is no such tenant.")
    if request.accept_damage:
        record_act(stores.database, auditor.model_copy(update={"tenant": tenant}), "checkpoint.accept_damage")
    return checkpoints.make_checkpoint(stores, tenant, accept_damage=request.accept_damage)


@router.post("/verify")
def verify(request: SweepRequest, auditor: Auditor, context: Wired) -> Verification:
    """Check a page of chains against their hashes and the latest checkpoint. Go on with `next_cursor`."""
    stores = context.stores
    found = Verification(public_key=checkpoints.public_key(stores.keyring))
    tenant, subject = _scope(stores, auditor, request)
    if request.cursor is None:
        for each in [tenant] if tenant else checkpoints.all_tenants(stores):
            found.add(verify_tenant(stores, each, subject))
    _sweep(stores, auditor, request, found, lambda ids: verify_subjects(stores, ids))
    _name_users(stores, auditor, found.damage)
    return found


@router.post("/verify/heads")
def verify_heads(request: HeadsRequest, auditor: Auditor, context: Wired) -> Verification:
    """Check that the chains still pass through the heads of a checkpoint that was kept elsewhere."""
    stores, tenant = context.stores, _tenant(auditor, request.tenant) or request.tenant
    with stores.database.connection() as connection:
        damage = list(checkpoints.check_heads(connection, tenant, request.heads))
    _name_users(stores, auditor, damage)
    return Verification(damage=damage, public_key=checkpoints.public_key(stores.keyring))


@router.post("/replay")
def replay(request: RepairRequest, admin: Admin, context: Wired) -> Replay:
    """Rebuild a page of users' memories from the log, and have Milvus and the cache written again."""
    stores = context.stores

    def work(ids: Sequence[str]) -> Replay:
        page = replay_subjects(stores, ids, dry_run=request.dry_run)
        damaged = {each.chain for each in page.damage}
        if not request.dry_run and (whole := [id for id in ids if id not in damaged]):
            if request.user_id is not None:
                reconcile_subjects(stores, context.index, whole)
            rebuild_indexes(stores, context.turns, whole)
        return page

    _note(stores, admin, request, "replay.start")
    found = _sweep(stores, admin, request, Replay(), work)
    if not request.dry_run and request.user_id is None and found.next_cursor is None:
        reconcile_soon(stores)
    _name_users(stores, admin, found.damage)
    return found


@router.post("/reconcile")
def reconcile(request: RepairRequest, admin: Admin, context: Wired) -> Reconciliation:
    """Compare a page of users' rows in Milvus with Postgres, by id and version, and repair them."""
    stores = context.stores

    def work(ids: Sequence[str]) -> Reconciliation:
        return reconcile_subjects(stores, context.index, ids, dry_run=request.dry_run)

    _note(stores, admin, request, "reconcile.start")
    return _sweep(stores, admin, request, Reconciliation(), work)


@router.post("/reperceive")
def reperceive(request: RepairRequest, admin: Admin, context: Wired) -> Reperception:
    """Read a page of users' stored turns again with today's perception, and mend what differs."""
    stores = context.stores

    def work(ids: Sequence[str]) -> Reperception:
        return reperceive_subjects(stores, ids, dry_run=request.dry_run)

    _note(stores, admin, request, "reperceive.start")
    return _sweep(stores, admin, request, Reperception(), work)


def _tenant(caller: Credential, asked: str | None) -> str | None:
    """None stands for all."""
    if caller.tenant == DEFAULT_TENANT and caller.may("administer"):
        return asked
    if asked not in (None, caller.tenant):
        raise NotPermitted("Only an admin of the default tenant may name another tenant.")
    return caller.tenant


def _scope(stores: Stores, caller: Credential, request: SweepRequest) -> tuple[str | None, str | None]:
    """The tenant and the subject. None stands for all."""
    tenant = _tenant(caller, request.tenant)
    if request.user_id is None:
        if tenant not in (None, caller.tenant) and tenant not in checkpoints.all_tenants(stores):
            raise NotFound("There is no such tenant.")
        return tenant, None
    if tenant not in (None, caller.tenant):
        raise InvalidRequest("user_id: names a user of the key's own tenant; leave `tenant` out")
    if not (subject := stores.keyring.subjects.find(caller.tenant, request.user_id)):
        raise NotFound("There is no such user.")
    return caller.tenant, subject.id


def _sweep(
    stores: Stores,
    caller: Credential,
    request: SweepRequest,
    found: Found,
    work: Callable[[list[str]], Found],
) -> Found:
    tenant, subject = _scope(stores, caller, request)
    if subject is not None:
        found.add(work([subject]))
        found.total = 1
        return found
    if request.cursor is None:
        with stores.database.connection() as connection:
            found.total = count_subjects(connection, tenant)
    deadline = time.monotonic() + _PAGE_SECONDS
    for ids in subject_groups(stores.database, tenant, request.cursor):
        found.add(work(ids))
        if time.monotonic() > deadline:
            found.next_cursor = ids[-1]
            break
    return found


def _note(stores: Stores, admin: Credential, request: RepairRequest, action: str) -> None:
    if request.cursor is None and not request.dry_run:
        tenant, subject = _scope(stores, admin, request)
        record_act(stores.database, admin, action, subject=subject, tenant=tenant or "*")


def _name_users(stores: Stores, caller: Credential, damage: list[Damage]) -> None:
    for each in damage:
        if each.tenant == caller.tenant and stores.keyring.store.get(f"subjects/{each.chain}"):
            subject = stores.keyring.subjects.by_id(each.chain)
            each.user_id = subject.user_id if subject and subject.tenant == caller.tenant else None
