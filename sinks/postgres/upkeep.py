"""What upkeep reads of one subject's memories."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from mnemolog.schemas.record import FINDING, OVERVIEW, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, Database, queries
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.postgres.vectors import open_vectors

_PAGE = 500
_ALL_NUMBERS = 2**31 - 1


class ChangedMemory(NamedTuple):
    """A memory's last change, as far as it can be told without unsealing."""

    id: str
    number: int
    seq: int
    status: str
    kind: str
    expires_at: datetime | None
    time: datetime
    created_at: datetime
    updated_at: datetime
    action: str
    recorded_at: datetime
    repeat_hash: bytes | None
    is_turn: bool
    once_expired: bool


class Ending(NamedTuple):
    id: str
    goes: bool | None  # it is then deleted, and not expired
    at: datetime


class NewFacts(NamedTuple):
    any_unembedded: bool
    any_embedded: bool


class Embedded(NamedTuple):
    ids: list[str]
    is_new: NDArray[np.bool_]
    vectors: NDArray[np.float32]


def stored_before(
    connection: Connection, tenant: str, before: datetime, now: datetime, limit: int
) -> list[tuple[Any, ...]]:
    """Subject, id, version and sealed record of a tenant's older memories that have not expired."""
    parameters = {"tenant": tenant, "before": before, "now": now, "limit": limit}
    return connection.execute(queries("upkeep")["stored_before"], parameters, binary=True).fetchall()


class MemoryReader:
    """Each call takes a connection and gives it back, so a caller may pause between any two."""

    def __init__(self, database: Database, subject: Subject, audiences: Sequence[str] | None = None) -> None:
        self._database, self._subject = database, subject
        self._audiences = None if audiences is None else list(audiences)
        self.overview_hash = rows.repeat_hash(subject, OVERVIEW)

    def changed(self, after: int, until: int) -> Iterator[list[ChangedMemory]]:
        while after < until and (found := self._rows("changed", after=after, until=until, limit=_PAGE)):
            page = [ChangedMemory(*row) for row in found]
            yield page
            after = page[-1].seq

    def by_ids(self, ids: Iterable[str], untouched_since: datetime | None = None) -> list[Record]:
        wanted = list(dict.fromkeys(ids))
        return self._records("by_ids", ids=wanted, before=untouched_since) if wanted else []

    def by_key(self, scope: str, key: str) -> Record | None:
        return next(iter(self._records("by_key", scope=scope, key=rows.key_hash(self._subject, key))), None)

    def page(self, statuses: Sequence[str], before: int | None, limit: int) -> list[Record]:
        """The newest first, from before a number."""
        return self._records("by_status", statuses=list(statuses), before=before or _ALL_NUMBERS, limit=limit)

    def pages(self, *statuses: str) -> Iterator[list[Record]]:
        before = None
        while page := self.page(statuses, before, _PAGE):
            yield page
            if len(page) < _PAGE:
                return
            before = page[-1].number

    def derived(
        self, sorts: Iterable[str], statuses: Sequence[str], origins: Sequence[str] | None = None
    ) -> list[Record]:
        hashes = [rows.repeat_hash(self._subject, sort) for sort in sorts]
        wanted = None if origins is None else list(origins)
        return self._records("derived", sorts=hashes, statuses=list(statuses), origins=wanted)

    def writes_to(self, ids: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
        """By memory, some of the entries that changed it, as they were sent: its first, and its latest."""
        wanted, writes = list(set(ids)), dict[str, list[dict[str, Any]]]()
        for id, position, sealed in self._rows("writes_to", ids=wanted) if wanted else ():
            writes.setdefault(id, []).append(orjson.loads(self._subject.open(sealed, f"payload/{position}")))
        return writes

    def ending(self, kept: timedelta, limit: int) -> list[Ending]:
        """`kept` is how long an expired memory stays."""
        found = self._rows("ending", kept=kept, limit=limit, overview=self.overview_hash)
        return [Ending(*row) for row in found]

    def count_active(self, now: datetime) -> int:
        """Without overviews and findings, which only repeat other memories."""
        finding = rows.repeat_hash(self._subject, FINDING)
        return int(self._rows("active", now=now, overview=self.overview_hash, finding=finding)[0][0])

    def past_budget(self, start: datetime, end: datetime, budget: int) -> dict[str, int]:
        """Their numbers, by id."""
        return dict(self._rows("past_budget", start=start, end=end, budget=budget))

    def new_facts(self, space: EmbeddingSpace, after: int) -> NewFacts:
        return NewFacts(*self._rows("new_facts", space=space.id, after=after)[0])

    def embedded(self, space: EmbeddingSpace, kind: str, limit: int, after: int = 0) -> Embedded:
        """Oldest first. A memory is new if both it and its vector came after the seq `after`."""
        found = self._rows("vectors", space=space.id, kind=kind, limit=limit, after=after)
        vectors = open_vectors(self._subject, space, ((number, sealed) for _, number, _, sealed in found))
        return Embedded(
            [row[0] for row in found],
            np.array([row[2] for row in found], bool),
            vectors,
        )

    def _records(self, query: str, **parameters: Any) -> list[Record]:
        found = self._rows(query, audiences=self._audiences, **parameters)
        return [rows.open_record(self._subject, *row) for row in found]

    def _rows(self, query: str, **parameters: Any) -> list[tuple[Any, ...]]:
        with self._database.connection() as connection:
            parameters["subject"] = self._subject.id
            return connection.execute(queries("upkeep")[query], parameters, binary=True).fetchall()
