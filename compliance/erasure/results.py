"""An erasure as callers see it: its progress, and at the end its signed certificate."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from mnemolog.compliance.erasure.remnants import remnants
from mnemolog.compliance.mentions import searches_that_found
from mnemolog.schemas.certificate import Certificate, Searched, SigningKey
from mnemolog.schemas.erasure import SINKS, Deletion, Erasure, Terms
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks.postgres import erasures
from mnemolog.sinks.postgres.in_flight import OUTBOUND
from mnemolog.sinks.stores import Stores

NOTHING_MATCHED = (
    "Nothing matched, so nothing was deleted. Check the ids, which are case-sensitive. "
    "The reference can be used again."
)
_SEARCHED = {
    "user": "Every store, for all that is kept under the user's id.",
    "tenant": "Every store, for all that is kept for any user of the tenant, and for the tenant itself.",
    "memory": "Every store, for one memory, its history and what was derived from it.",
    "session": "Every store, for what was written in one session, and what was derived from it.",
    "agent": "Every store, for what one agent wrote, and what was derived from it.",
}


def awaited_sinks(stores: Stores, deletion: Deletion, pending: Sequence[str]) -> list[str]:
    """An outside sink that has been removed is not waited for."""
    return [name for name in pending if name in SINKS or stores.keyring.outside.get(deletion.tenant, name)]


def describe(stores: Stores, terms: Terms, deletion: Deletion) -> Erasure:
    """While Postgres is unavailable, an erasure that is not finished reads as `accepted`."""
    ledger, erasure = stores.keyring.ledger, _accepted(deletion)
    if (result := ledger.result(deletion.id)) and result.status == "purged":
        return result
    if deletion.found_nothing:
        return result if result and result.certificate else result_of(stores, terms, deletion, [])
    erasure.waiting_for = list(SINKS)
    with suppress(ServiceUnavailable), stores.database.connection() as connection:
        if progress := erasures.read_progress(connection, deletion.id):
            erasure.status = "shredded" if progress.shredded_at else "hidden"
            erasure.hidden_at, erasure.shredded_at = progress.hidden_at, progress.shredded_at
            if progress.announced_at:
                erasure.receipts, pending = erasures.read_receipts(connection, deletion.id)
                erasure.waiting_for = awaited_sinks(stores, deletion, pending)
                subjects = [] if erasure.waiting_for else erasures.subjects_of(connection, deletion.id)
                if subjects and stores.in_flight.locks(OUTBOUND, subjects):
                    erasure.waiting_for = [OUTBOUND]
    erasure.overdue = (datetime.now(UTC) - deletion.requested_at).total_seconds() > terms.overdue_seconds
    # Once more: the receipts leave Postgres when the result is in the ledger.
    return ledger.result(deletion.id) or erasure


def result_of(stores: Stores, terms: Terms, deletion: Deletion, unconfirmed: list[str]) -> Erasure:
    """For an erasure that has reached its end."""
    erasure, subjects = _accepted(deletion), 0
    if deletion.found_nothing:
        erasure.status = "no_data"
    else:
        with stores.database.connection() as connection:
            progress = erasures.read_progress(connection, deletion.id)
            erasure.receipts = erasures.read_receipts(connection, deletion.id).given
            subjects = len(erasures.subjects_of(connection, deletion.id))
        assert progress is not None and progress.purged_at is not None
        erasure.status, erasure.hidden_at = "purged", progress.hidden_at
        erasure.shredded_at, erasure.purged_at = progress.shredded_at, progress.purged_at
    if not deletion.plain:
        erasure.warning = NOTHING_MATCHED if erasure.deleted_nothing else None
        erasure.certificate = _certificate(stores, terms, deletion, erasure, subjects, unconfirmed)
    return erasure


def _certificate(
    stores: Stores, terms: Terms, deletion: Deletion, erasure: Erasure, subjects: int, unconfirmed: list[str]
) -> Certificate:
    key, purged_at = stores.keyring.root.signing_key, erasure.purged_at or deletion.requested_at
    outside = bool(unconfirmed) or any(receipt.sink not in SINKS for receipt in erasure.receipts)
    return Certificate(
        erasure_id=deletion.id,
        tenant=deletion.tenant,
        scope=deletion.scope,
        reference=deletion.reference,
        operator=deletion.operator,
        requested_at=deletion.requested_at,
        hidden_at=erasure.hidden_at or deletion.requested_at,
        shredded_at=erasure.shredded_at,
        purged_at=purged_at,
        subjects=subjects,
        searched=_searched(stores, deletion),
        receipts=erasure.receipts,
        unconfirmed=unconfirmed,
        remains=list(remnants(terms, deletion, purged_at, outside=outside)),
        key_id=SigningKey.of(key.public_key()).key_id,
    ).signed(key)


def _searched(stores: Stores, deletion: Deletion) -> Searched:
    named, sentences = deletion.mentioned_ids, [] if deletion.no_user_id else [_SEARCHED[deletion.scope]]
    searches = searches_that_found(stores, deletion.tenant, named, deletion.requested_at) if named else []
    if named:
        sentences.append("Every store, for the memories in `memory_ids` and what was derived from them.")
    if searches:
        sentences.append(
            "Those came from `searches`, which read every version of every memory of the tenant's users for "
            "names or ids. A person who is described and not named is not found."
        )
    elif deletion.scope == "user":
        sentences.append("No search of other users' memories for this person is on record with this request.")
    ids = sorted(named) if named else [deletion.memory_id] if deletion.memory_id else []
    return Searched(detail=" ".join(sentences), memory_ids=ids, searches=searches)


def _accepted(deletion: Deletion) -> Erasure:
    known = deletion.model_dump(include={"id", "scope", "reference", "requested_at"})
    return Erasure(status="accepted", **known)
