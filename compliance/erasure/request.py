"""Takes a request for erasure: enters it in the ledger, and hides what it covers."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from mnemolog.compliance.erasure.fence import hide
from mnemolog.memory.commands.delete import DeleteMemory
from mnemolog.schemas.access import SYSTEM, Credential
from mnemolog.schemas.erasure import Deletion, ErasureRequest, Terms
from mnemolog.schemas.errors import InvalidRequest, NotPermitted, ServiceUnavailable
from mnemolog.schemas.sealing import Subject
from mnemolog.schemas.status import Part
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.ledger import seal_session
from mnemolog.sinks.postgres import erasures, memories, rows
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.stores import Stores


def enter_request(stores: Stores, eraser: Credential, request: ErasureRequest) -> Deletion:
    """Once this returns the erasure processor finishes it, whatever becomes of this process."""
    keyring, now = stores.keyring, datetime.now(UTC)
    ledger, tenant = keyring.ledger, eraser.tenant
    if request.scope == "user":
        assert request.user_id is not None
        return ledger.erase_user(tenant, request.user_id, request.reference, eraser.agent, now)
    if request.scope == "tenant" and request.tenant != tenant:
        raise NotPermitted("tenant: a key can erase only its own tenant")
    if request.agent_id == SYSTEM:
        raise InvalidRequest(
            f"agent_id: {SYSTEM} is the service itself; what it derives goes with its sources"
        )
    subject = _subject(stores, tenant, request)
    what: dict[str, Any] = request.model_dump(include={"memory_id", "agent_id"})
    what["spans_tenant"] = request.scope in ("tenant", "agent") and request.user_id is None
    deletion = ledger.draft(tenant, request.scope, request.reference, eraser.agent, now, **what)
    sealed = None
    if subject is not None:
        deletion.subject = subject.id
        if request.session_id is not None:
            deletion.session_hash = (rows.session_hash(subject, request.session_id) or b"").hex()
            sealed = seal_session(subject, deletion, request.session_id)
    deletion = ledger.record(deletion, sealed)
    if deletion.scope == "tenant":
        _revoke_keys(keyring, eraser, deletion)
    return deletion


def hide_now(stores: Stores, eraser: Credential, deletion: Deletion) -> None:
    """If Postgres is unavailable, the erasure stays `accepted` until the processor can take this step."""
    with suppress(ServiceUnavailable):
        if stores.keyring.ledger.result(deletion.id) is not None:
            return
        with stores.database.connection() as connection:
            if erasures.read_progress(connection, deletion.id) is not None:
                return
        for _ in () if deletion.found_nothing else hide(stores, deletion):
            pass
        details = {"erasure": deletion.id, "scope": deletion.scope}
        record_act(stores.database, eraser, "erasure.request", subject=deletion.subject, **details)


def open_delete(stores: Stores, writer: Credential, subject: Subject, command: DeleteMemory) -> Deletion:
    """For a plain DELETE, before its command is sent. The caller enters it in the ledger if it takes effect.

    After a crash or a refusal, the erasure processor finds the outcome in the log.
    """
    hashed = rows.event_hash(subject, command.id).hex()
    deletion = Deletion(
        id=stores.keyring.root.hash("delete", subject.id, hashed, command.memory_id),
        tenant=subject.tenant,
        scope="memory",
        subject=subject.id,
        memory_id=command.memory_id,
        event_hash=hashed,
        operator=writer.agent,
        requested_at=datetime.now(UTC),
    )
    return stores.keyring.ledger.intend(deletion)


def erasures_health(keyring: Keyring, terms: Terms) -> Part:
    now, deletions = datetime.now(UTC), keyring.ledger.open_deletions()
    ages = [(now - deletion.requested_at).total_seconds() for deletion in deletions]
    if overdue := [age for age in ages if age > terms.overdue_seconds]:
        late = max(overdue) - terms.overdue_seconds
        detail = f"{len(overdue)} overdue, by up to {late:.0f} s: see `mnemolog erasures list --open`"
        return Part(healthy=False, detail=detail)
    return Part(healthy=True, detail=f"{len(ages)} open" if ages else None)


def _subject(stores: Stores, tenant: str, request: ErasureRequest) -> Subject | None:
    subjects = stores.keyring.subjects
    named = subjects.find(tenant, request.user_id) if request.user_id is not None else None
    if request.memory_id is None:
        return named
    # An erasure reaches a memory whatever its visibility, and one that a plain DELETE has taken.
    with stores.database.connection() as connection:
        owners = memories.owners_of(connection, tenant, request.memory_id, None, True)
    if request.user_id is not None:
        return named if named and named.id in owners else None
    return next(filter(None, map(subjects.by_id, owners)), None)


def _revoke_keys(keyring: Keyring, eraser: Credential, deletion: Deletion) -> None:
    """An agent that still runs would fill the tenant again. The asking key stays, for the certificate."""
    for key in keyring.credentials.of_tenant(deletion.tenant):
        if key.id != eraser.id and key.revoked_at is None and key.created_at < deletion.requested_at:
            keyring.credentials.revoke(key.id, {})
