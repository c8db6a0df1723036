"""Takes a request for erasure: finds what it names, enters it in the ledger, and hides what it covers."""

import unicodedata
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

from mnemolog.compliance.erasure.erase_partial import count_covered
from mnemolog.compliance.erasure.fence import hide
from mnemolog.memory.commands.delete import DeleteMemory
from mnemolog.memory.commands.review import Reject
from mnemolog.schemas.access import SYSTEM, Credential
from mnemolog.schemas.erasure import DRY_RUN, Counts, Deletion, Erasure, ErasureRequest, Terms
from mnemolog.schemas.errors import InvalidRequest, NotPermitted, ServiceUnavailable
from mnemolog.schemas.sealing import Subject
from mnemolog.schemas.status import Part
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.ledger import Entered
from mnemolog.sinks.postgres import erasures, memories, removals, rows
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.stores import Stores

_OTHER_SPELLING = "No user has this id. A user whose id differs only in case or Unicode form was not erased."
_NEWER_DATA = (
    "This repeats an earlier erasure. The user has data from after it: give a new reference to erase that."
)


def enter_request(stores: Stores, eraser: Credential, request: ErasureRequest) -> Entered:
    """Once this returns the erasure processor finishes it, whatever becomes of this process."""
    asked, subject = _draft(stores, eraser, request)
    ledger = stores.keyring.ledger
    if request.scope == "user" and request.user_id is not None:
        return ledger.record_user(asked, request.user_id)
    entered = ledger.record(asked, (subject, request.session_id) if subject and request.session_id else None)
    if request.scope == "tenant":
        _revoke_keys(stores.keyring, eraser, entered.deletion)
    return entered


def dry_run(stores: Stores, eraser: Credential, request: ErasureRequest) -> Erasure:
    """What the request would delete. It is refused as the request would be, and leaves no trace."""
    asked, _ = _draft(stores, eraser, request)
    everyone = stores.keyring.subjects.members(asked.tenant) if asked.spans_tenant else []
    counts = Counts(users=0, memories=0)
    for id in everyone or {*asked.mentions, *filter(None, [asked.subject])}:
        if subject := stores.keyring.subjects.by_id(id):
            part = asked.for_subject(subject.id)
            count = count_covered(stores, part, subject)
            counts.memories += count
            counts.users += subject.user_id is not None and (part.whole or count > 0)
    known = asked.model_dump(include={"scope", "reference", "requested_at"})
    return Erasure(id="", status=DRY_RUN, counts=counts, warning=_spelling(stores, eraser, request), **known)


def warning_for(stores: Stores, eraser: Credential, request: ErasureRequest, entered: Entered) -> str | None:
    """What only the request can tell, since the ledger keeps no user id."""
    if request.scope == "user" and request.user_id is not None and entered.repeated:
        return _NEWER_DATA if stores.keyring.subjects.find(eraser.tenant, request.user_id) else None
    return _spelling(stores, eraser, request) if entered.deletion.subject is None else None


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


def open_delete(
    stores: Stores, writer: Credential, subject: Subject, command: DeleteMemory | Reject
) -> Deletion:
    """For a plain DELETE or a rejected review, before its command is sent.

    The caller enters it in the ledger if it takes effect. After a crash or a refusal, the erasure processor
    finds the outcome in the log.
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


def _draft(stores: Stores, eraser: Credential, request: ErasureRequest) -> tuple[Deletion, Subject | None]:
    tenant = eraser.tenant
    if request.scope == "tenant" and request.tenant != tenant:
        raise NotPermitted("tenant: a key can erase only its own tenant")
    if request.agent_id == SYSTEM:
        raise InvalidRequest(
            f"agent_id: {SYSTEM} is the service itself; what it derives goes with its sources"
        )
    subject = _subject(stores, tenant, request)
    _refuse_stray_spaces(stores, tenant, request, subject)
    session = subject and rows.session_hash(subject, request.session_id)
    asked = stores.keyring.ledger.draft(
        tenant,
        request.scope,
        request.reference,
        eraser.agent,
        datetime.now(UTC),
        subject=subject and subject.id,
        spans_tenant=request.scope in ("tenant", "agent") and request.user_id is None,
        memory_id=request.memory_id,
        session_hash=session.hex() if session else None,
        agent_id=request.agent_id,
        mentions=_mentions(stores, tenant, request),
        no_user_id=request.scope == "user" and request.user_id is None,
    )
    return asked, subject


def _subject(stores: Stores, tenant: str, request: ErasureRequest) -> Subject | None:
    subjects = stores.keyring.subjects
    named = subjects.find(tenant, request.user_id) if request.user_id is not None else None
    if request.memory_id is None:
        return named
    owners = _owners(stores, tenant, request.memory_id)
    if request.user_id is not None:
        return named if named and named.id in owners else None
    return next(filter(None, map(subjects.by_id, owners)), None)


def _mentions(stores: Stores, tenant: str, request: ErasureRequest) -> dict[str, list[str]]:
    """`memory_ids` by subject. A repeat takes them from the first request, since their rows may be gone."""
    if not request.memory_ids:
        return {}
    earlier = stores.keyring.ledger.under(tenant, request.reference)
    known = {id: [subject] for each in earlier for subject, ids in each.mentions.items() for id in ids}
    found: defaultdict[str, set[str]] = defaultdict(set)
    for at, id in enumerate(request.memory_ids):
        if not (owners := known.get(id) or _owners(stores, tenant, id)):
            raise InvalidRequest(f"memory_ids.{at}: the tenant has no such memory; search for it again")
        found[owners[0]].add(id)
    return {subject: sorted(ids) for subject, ids in sorted(found.items())}


def _owners(stores: Stores, tenant: str, memory_id: str) -> list[str]:
    """An erasure reaches a memory whatever its visibility, and one that a plain DELETE has taken."""
    with stores.database.connection() as connection:
        return memories.owners_of(connection, tenant, memory_id, None, True)


def _refuse_stray_spaces(
    stores: Stores, tenant: str, request: ErasureRequest, subject: Subject | None
) -> None:
    """Such an id is taken as it is only if it was really used."""
    subjects, user_id, session_id = stores.keyring.subjects, request.user_id, request.session_id
    stray = None
    if user_id and _has_stray_spaces(user_id):
        used = subjects.find(tenant, user_id) or stores.keyring.ledger.erasures_of(tenant, user_id)
        stray = None if used else "user_id"
    if subject and session_id and _has_stray_spaces(session_id):
        with stores.database.connection() as connection:
            stray = None if removals.knows_session(connection, subject, session_id) else "session_id"
    if stray:
        raise InvalidRequest(
            f"{stray}: begins or ends with a space or an invisible character, and nothing is stored under it"
        )


def _has_stray_spaces(id: str) -> bool:
    return any(edge.isspace() or unicodedata.category(edge) in ("Cf", "Cc") for edge in (id[0], id[-1]))


def _spelling(stores: Stores, eraser: Credential, request: ErasureRequest) -> str | None:
    """User ids are kept as keyed hashes, so only the likely spellings can be tried."""
    find, id = stores.keyring.subjects.find, request.user_id
    if id is None or find(eraser.tenant, id):
        return None
    forms = (unicodedata.normalize("NFKC", id), unicodedata.normalize("NFD", id))
    spellings = {id.lower(), id.upper(), id.capitalize(), id.title(), *forms}
    return _OTHER_SPELLING if any(find(eraser.tenant, each) for each in spellings) else None


def _revoke_keys(keyring: Keyring, eraser: Credential, deletion: Deletion) -> None:
    """An agent that still runs would fill the tenant again. The asking key stays, for the certificate."""
    for key in keyring.credentials.of_tenant(deletion.tenant):
        if key.id != eraser.id and key.revoked_at is None and key.created_at < deletion.requested_at:
            keyring.credentials.revoke(key.id, {})
