"""The audit log: its trail, checkpoints, verifying, replay, reconciling and rollback."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, TypeVar

from mnemolog.producers.http.base import ClientBase
from mnemolog.producers.http.plan import Pages, Plan, Send, call, paged, segment
from mnemolog.schemas.audit import (
    AuditEntry,
    AuditKind,
    AuditPage,
    AuditQuery,
    Rollback,
    RollbackRequest,
    Savepoint,
    Savepoints,
)
from mnemolog.schemas.fields import parse
from mnemolog.schemas.integrity import (
    MAX_HEADS,
    Checkpoint,
    Damage,
    Reconciliation,
    Reperception,
    Replay,
    Sweep,
    Verification,
)

# A page takes about a second, but never less than one whole user.
_PAGE_TIMEOUT = 600.0

Found = TypeVar("Found", bound=Sweep)


class AuditCalls(ClientBase):
    @paged
    def audit(
        self,
        *,
        user_id: str | None = None,
        agent: str | None = None,
        memory_id: str | None = None,
        kind: AuditKind | None = None,
        op: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        page_size: int = 100,
    ) -> Pages[AuditEntry]:
        """Reads, changes and operators' acts, newest first."""
        asked = {"user_id": user_id, "agent": agent, "memory_id": memory_id, "kind": kind, "op": op}
        query = parse(AuditQuery, asked | {"since": since, "until": until, "limit": page_size})

        def fetch(cursor: str | None) -> Plan[tuple[list[AuditEntry], str | None]]:
            reply = yield Send("GET", "/v1/audit", query.model_dump(mode="json") | {"cursor": cursor})
            found = reply.read(AuditPage)
            return found.entries, found.next_cursor

        return fetch

    @call
    def checkpoint(self, *, tenant: str | None = None, accept_damage: bool = False) -> Plan[Checkpoint]:
        """Sign the head of each of the tenant's chains. Store it elsewhere, and give it to `verify`."""
        body = {"tenant": tenant, "accept_damage": accept_damage}
        return (yield Send("POST", "/v1/checkpoints", body=body, timeout=_PAGE_TIMEOUT)).read(Checkpoint)

    @call
    def verify(
        self,
        *,
        user_id: str | None = None,
        tenant: str | None = None,
        checkpoints: Iterable[Checkpoint] = (),
        public_key: str | None = None,
        progress: Callable[[Verification], None] | None = None,
    ) -> Plan[Verification]:
        """Check the log, and hold it against `checkpoints`. `.ok` is false if `.damage` names any place.

        Their signatures are checked here, with `public_key` or else with the key that the service gives.
        """
        found = yield from _sweep("verify", Verification, {"user_id": user_id, "tenant": tenant}, progress)
        key = public_key or found.public_key
        if key != found.public_key:
            found.damage.append(_untrusted(tenant or "", "the service signs with another key"))
        for checkpoint in checkpoints:
            if fault := checkpoint.fault(key):
                found.damage.append(_untrusted(checkpoint.tenant, f"number {checkpoint.number}: {fault}"))
                continue
            found.checkpoints += 1
            for start in range(0, len(checkpoint.heads), MAX_HEADS):
                body = {"tenant": checkpoint.tenant, "heads": checkpoint.heads[start : start + MAX_HEADS]}
                reply = yield Send("POST", "/v1/verify/heads", body=body, timeout=_PAGE_TIMEOUT)
                found.add(reply.read(Verification))
        return found

    @call
    def replay(
        self,
        *,
        user_id: str | None = None,
        tenant: str | None = None,
        dry_run: bool = False,
        progress: Callable[[Replay], None] | None = None,
    ) -> Plan[Replay]:
        """Rebuild the memories from the log. Milvus and the cache follow, as `status().pending` shows."""
        self._cache.clear()
        asked = {"user_id": user_id, "tenant": tenant, "dry_run": dry_run}
        return (yield from _sweep("replay", Replay, asked, progress))

    @call
    def reconcile(
        self,
        *,
        user_id: str | None = None,
        tenant: str | None = None,
        dry_run: bool = False,
        progress: Callable[[Reconciliation], None] | None = None,
    ) -> Plan[Reconciliation]:
        """Compare Milvus with Postgres by id and version, and repair the difference."""
        asked = {"user_id": user_id, "tenant": tenant, "dry_run": dry_run}
        return (yield from _sweep("reconcile", Reconciliation, asked, progress))

    @call
    def reperceive(
        self,
        *,
        user_id: str | None = None,
        tenant: str | None = None,
        dry_run: bool = False,
        progress: Callable[[Reperception], None] | None = None,
    ) -> Plan[Reperception]:
        """Read stored turns again with today's perception. The learned reader goes on after this returns."""
        asked = {"user_id": user_id, "tenant": tenant, "dry_run": dry_run}
        return (yield from _sweep("reperceive", Reperception, asked, progress))

    @call
    def create_savepoint(self, name: str) -> Plan[Savepoint]:
        """Name this moment, for `rollback`."""
        return (yield Send("POST", "/v1/savepoints", body={"name": name}, repeatable=False)).read(Savepoint)

    @call
    def savepoints(self) -> Plan[list[Savepoint]]:
        """Oldest first."""
        return (yield Send("GET", "/v1/savepoints")).read(Savepoints).savepoints

    @call
    def delete_savepoint(self, name: str) -> Plan[None]:
        """Only the name goes."""
        yield Send("DELETE", f"/v1/savepoints/{segment(name)}", repeatable=False)

    @call
    def rollback(
        self,
        *,
        memory_id: str | None = None,
        user_id: str | None = None,
        agent: str | None = None,
        version: int | None = None,
        expected_version: int | None = None,
        savepoint: str | None = None,
        since: datetime | str | None = None,
        dry_run: bool = False,
    ) -> Plan[Rollback]:
        """Take a memory, a user or an agent's writes back to a version, a savepoint or a time."""
        what = {
            "memory_id": memory_id,
            "user_id": user_id,
            "agent": agent,
            "expected_version": expected_version,
        }
        asked = what | {"version": version, "savepoint": savepoint, "since": since, "dry_run": dry_run}
        found = Rollback(dry_run=dry_run)
        self._cache.clear()
        while True:
            body = parse(RollbackRequest, asked | {"cursor": found.next_cursor})
            page = (yield Send("POST", "/v1/rollbacks", body=body, timeout=_PAGE_TIMEOUT)).read(Rollback)
            found.memories += page.memories
            found.next_cursor = page.next_cursor
            if page.next_cursor is None:
                return found


def _sweep(
    route: str, model: type[Found], asked: dict[str, Any], progress: Callable[[Found], None] | None
) -> Plan[Found]:
    found: Found | None = None
    while found is None or found.next_cursor is not None:
        body = asked | {"cursor": found.next_cursor if found else None}
        page = (yield Send("POST", f"/v1/{route}", body=body, timeout=_PAGE_TIMEOUT)).read(model)
        if found is None:
            found = page
        else:
            found.add(page)
        if progress is not None:
            progress(found)
    return found


def _untrusted(tenant: str, detail: str) -> Damage:
    return Damage(kind="changed", tenant=tenant, chain="checkpoint", detail=detail)
