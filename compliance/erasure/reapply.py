"""Applies the erasure ledger to a database, or a keyring, that is older than it."""

from collections import defaultdict
from datetime import UTC, datetime

from mnemolog.compliance.erasure.fence import hide, pages
from mnemolog.schemas.erasure import Deletion
from mnemolog.sinks.postgres import erasures, removals
from mnemolog.sinks.stores import Stores


def reapply_ledger(stores: Stores) -> int:
    """Once it returns, every deletion is in effect in Postgres. Gives the number of the ledger's entries.

    It needs no worker. Call it before undecided events are decided, so that the barriers are up, and again
    after them, for the memories that they made. The other sinks purge when they next see each subject.
    """
    ledger = stores.keyring.ledger
    for deletion in ledger.open_deletions():
        if not deletion.plain:
            ledger.enter(deletion)
    deletions = {deletion.id: deletion for deletion in ledger.entries()}
    for deletion in deletions.values():
        if deletion.whole:
            ledger.shred(deletion)
    _purge_erased(stores, deletions)
    for deletion in sorted(deletions.values(), key=lambda deletion: deletion.requested_at):
        if deletion.found_nothing:
            continue
        if not deletion.whole:
            _remove_again(stores, deletion)
        for subject in deletion.mentioning:
            _remove_again(stores, deletion.for_subject(subject))
        # A mirror of the ledger has the request and not its progress: the workers begin it again.
        if ledger.result(deletion.id) is None:
            ledger.intend(deletion)
        elif deletion.whole and not ledger.is_open(deletion.id):
            ledger.shredder.clear(deletion)
    return len(deletions)


def _purge_erased(stores: Stores, deletions: dict[str, Deletion]) -> None:
    by_erasure: defaultdict[str, list[str]] = defaultdict(list)
    for subject, id in stores.keyring.ledger.shredder.erased():
        by_erasure[id].append(subject)
    for id, subjects in by_erasure.items():
        for page in pages(subjects):
            with stores.database.transaction() as connection:
                erasures.fence(connection, deletions[id].tenant, page)
                for subject in page:
                    erasures.purge(connection, subject, id)


def _remove_again(stores: Stores, deletion: Deletion) -> None:
    subjects, result = stores.keyring.subjects, stores.keyring.ledger.result(deletion.id)
    if deletion.subject is not None and subjects.is_erased(deletion.subject):
        return
    with stores.database.connection() as connection:
        progress = erasures.read_progress(connection, deletion.id)
    # A barrier keeps a session or an agent's writes from coming back. A memory has none.
    if progress is not None and progress.purged_at is not None and deletion.scope != "memory":
        return
    for _ in hide(stores, deletion, (result and result.hidden_at) or datetime.now(UTC)):
        pass
    subject = subjects.by_id(deletion.subject) if deletion.subject else None
    with stores.database.connection() as connection:
        if subject is not None:
            removals.drop_session_rows(connection, deletion, subject)
        if result is not None:
            erasures.reached(connection, deletion.id, "purged")
            erasures.tidy(connection, deletion.id)
