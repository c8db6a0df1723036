"""Takes a narrower deletion's vectors out of Milvus."""

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks.milvus import VectorIndex
from mnemolog.sinks.postgres.removals import rewind_milvus
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.cdc import Removed


def forget_vectors(stores: Stores, index: VectorIndex, removed: Removed) -> int:
    """Milvus Lite gives up bytes only with a whole partition. So for a certificate the subject's rows all go,
    and the sink then writes the others again from Postgres."""
    subject_id = removed.subject.id
    numbers = [memory.number for memory in removed.memories if memory.deleted]
    spaces = index.spaces() if removed.memories else []
    count = sum(index.count(space, subject_id, numbers) for space in spaces)
    if removed.deletion.plain:
        for space in spaces if count else ():
            index.delete(space, subject_id, numbers)
            if index.count(space, subject_id, numbers):
                raise ServiceUnavailable("Milvus still holds a deleted memory; retry.")
    elif spaces:
        # Before, so that a crash cannot leave Milvus empty and thought full. After, for a writer in between.
        _rewind(stores, subject_id)
        index.purge(subject_id)
        _rewind(stores, subject_id)
    return count


def _rewind(stores: Stores, subject_id: str) -> None:
    with stores.database.connection() as connection:
        rewind_milvus(connection, subject_id)
