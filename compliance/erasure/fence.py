"""The first step of an erasure. It needs only Postgres and the keyring, so the service takes it at once."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from mnemolog.compliance.erasure.erase_partial import remove_memories, remove_writes
from mnemolog.schemas.erasure import Deletion
from mnemolog.sinks.postgres import erasures
from mnemolog.sinks.stores import Stores

_PAGE = 200


def pages(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[at : at + _PAGE] for at in range(0, len(ids), _PAGE))


def hide(stores: Stores, deletion: Deletion, until: datetime | None = None) -> Iterator[None]:
    """Yields between transactions. Once it ends, nothing that the deletion covers is returned or written.

    Any number of processes may run it at once, or again. `until` is for a deletion that was finished then.
    """
    if deletion.whole:
        for page in pages(stores.keyring.ledger.shredder.covered(deletion)):
            shut_out(stores, deletion, page)
            yield
        for subject in deletion.mentioning:
            remove_memories(stores, deletion.for_subject(subject), again=until is not None)
            yield
    elif deletion.scope == "memory":
        remove_memories(stores, deletion, again=until is not None)
    else:
        yield from remove_writes(stores, deletion, until)
    with stores.database.connection() as connection:
        erasures.reached(connection, deletion.id, "hidden")


def shut_out(stores: Stores, deletion: Deletion, subject_ids: Sequence[str]) -> None:
    # 1. The keyring, which a restore cannot undo. 2. The fence, which stops whoever still has the key.
    stores.keyring.ledger.shredder.cut_off(deletion, subject_ids)
    with stores.database.connection() as connection:
        erasures.fence(connection, deletion.tenant, subject_ids)
