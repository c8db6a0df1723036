"""Gives the archive's receipts. It stands apart from upkeep, so that no erasure waits behind a sweep."""

from collections.abc import Sequence

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.archive import Archive
from mnemolog.sinks.postgres.subjects import SubjectRow
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.erasure_sink import ErasureSink, Removed


class ArchiveSink(ErasureSink):
    name = "archive"

    def __init__(self, stores: Stores, archive: Archive) -> None:
        super().__init__(stores)
        self._archive = archive

    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        """Upkeep writes the archive."""

    def purge(self, subject_id: str) -> int:
        return self._archive.purge(subject_id)

    def remove(self, removed: Removed) -> int:
        """A memory that only lost a part goes too: its copy still has that part."""
        subject_id, taken = removed.subject.id, {memory.id for memory in removed.memories}
        found = taken.intersection(self._archive.ids(subject_id))
        if found:
            self._archive.remove(subject_id, sorted(found))
            if taken.intersection(self._archive.ids(subject_id)):
                raise ServiceUnavailable("The archive still has a deleted memory; retry.")
        return len(found)
