"""The archive of expired memories: one object each, sealed with its subject's key and named by opaque ids."""

from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

import msgspec

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject


class Shelf(Protocol):
    """Objects by subject id and memory id. In an outage every call raises `ServiceUnavailable`."""

    def put(self, subject_id: str, objects: Mapping[str, bytes]) -> None:
        """They are durable when this returns."""

    def get(self, subject_id: str, name: str) -> bytes | None: ...

    def names(self, subject_id: str) -> list[str]: ...

    def delete(self, subject_id: str, names: Collection[str] | None) -> None:
        """These objects, or with None all that the store has of the subject."""


class Archive:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def put(self, subject: Subject, records: Iterable[Record]) -> None:
        """The caller looks at the fence afterwards, and purges if it has gone up."""
        sealed = {r.id: subject.seal(msgspec.json.encode(r), f"archive/{r.id}") for r in records}
        if sealed:
            self._shelf.put(subject.id, sealed)

    def get(self, subject: Subject, memory_id: str) -> Record | None:
        sealed = self._shelf.get(subject.id, memory_id)
        if sealed is None:
            return None
        return msgspec.json.decode(subject.open(sealed, f"archive/{memory_id}"), type=Record)

    def ids(self, subject_id: str) -> list[str]:
        return sorted(self._shelf.names(subject_id))

    def remove(self, subject_id: str, memory_ids: Iterable[str]) -> int:
        """Gives how many of them were there. Needs no key."""
        wanted = set(memory_ids)
        found = wanted.intersection(self._shelf.names(subject_id)) if wanted else wanted
        if found:
            self._shelf.delete(subject_id, found)
        return len(found)

    def purge(self, subject_id: str) -> int:
        """Deletes all of a subject, looks again, and gives the count. Needs no key."""
        count = len(self._shelf.names(subject_id))
        self._shelf.delete(subject_id, None)
        if self._shelf.names(subject_id):
            raise ServiceUnavailable("The archive still lists objects that were deleted; purging again.")
        return count
