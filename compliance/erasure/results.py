"""An erasure as callers see it: its progress, and at the end its signed certificate."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from mnemolog.compliance.erasure.remnants import remnants
from mnemolog.schemas.certificate import Certificate, SigningKey
from mnemolog.schemas.erasure import SINKS, Deletion, Erasure, Terms
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks.postgres import erasures
from mnemolog.sinks.stores import Stores


def still_owing(stores: Stores, deletion: Deletion, owing: Sequence[str]) -> list[str]:
    """An outside sink that has been removed holds nothing open."""
    return [name for name in owing if name in SINKS or stores.keyring.outside.get(deletion.tenant, name)]


def describe(stores: Stores, terms: Terms, deletion: Deletion) -> Erasure:
    """While Postgres is unavailable, an erasure that is not finished reads as `accepted`."""
    ledger, erasure = stores.keyring.ledger, _asked(deletion)
    if deletion.found_nothing:
        return erasure
    if result := ledger.result(deletion.id):
        return result
    erasure.waiting_for = list(SINKS)
    with suppress(ServiceUnavailable), stores.database.connection() as connection:
        if progress := erasures.read_progress(connection, deletion.id):
            erasure.status = "shredded" if progress.shredded_at else "hidden"
            erasure.hidden_at, erasure.shredded_at = progress.hidden_at, progress.shredded_at
            if progress.announced_at:
                erasure.receipts, erasure.waiting_for = erasures.read_receipts(connection, deletion.id)
    erasure.waiting_for = still_owing(stores, deletion, erasure.waiting_for)
    erasure.overdue = (datetime.now(UTC) - deletion.requested_at).total_seconds() > terms.overdue_seconds
    # Once more: the receipts leave Postgres when the result is in the ledger.
    return ledger.result(deletion.id) or erasure


def result_of(stores: Stores, terms: Terms, deletion: Deletion, unconfirmed: list[str]) -> Erasure:
    """For an erasure that has reached its end."""
    erasure = _asked(deletion)
    if deletion.found_nothing:
        return erasure
    with stores.database.connection() as connection:
        progress = erasures.read_progress(connection, deletion.id)
        erasure.receipts = erasures.read_receipts(connection, deletion.id).given
        subjects = len(erasures.subjects_of(connection, deletion.id))
    assert progress is not None and progress.purged_at is not None
    erasure.status, erasure.hidden_at = "purged", progress.hidden_at
    erasure.shredded_at, erasure.purged_at = progress.shredded_at, progress.purged_at
    if not deletion.plain:
        key = stores.keyring.root.signing_key
        outside = bool(unconfirmed) or any(receipt.sink not in SINKS for receipt in erasure.receipts)
        erasure.certificate = Certificate(
            erasure_id=deletion.id,
            tenant=deletion.tenant,
            operator=deletion.operator,
            subjects=subjects,
            unconfirmed=unconfirmed,
            remains=list(remnants(terms, deletion, progress.purged_at, outside=outside)),
            key_id=SigningKey.of(key.public_key()).key_id,
            **erasure.model_dump(include=set(Certificate.model_fields)),
        ).signed(key)
    return erasure


def _asked(deletion: Deletion) -> Erasure:
    known = deletion.model_dump(include={"id", "scope", "reference", "requested_at"})
    return Erasure(status="no_data" if deletion.found_nothing else "accepted", **known)
