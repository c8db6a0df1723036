"""The vector index: one collection for each embedding space."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import orjson
from numpy.typing import ArrayLike

from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable, SetupRequired
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus import columns, mask
from mnemolog.sinks.milvus.columns import VectorFilter, VectorRow
from mnemolog.sinks.milvus.compactions import Compactions
from mnemolog.sinks.milvus.connection import Connection
from mnemolog.sinks.milvus.layouts import TIMEOUT, LiteLayout, ServerLayout

LARGEST_LIMIT = 16_384  # a Milvus server's
_PAGE = 4096
_PURGE_PASSES = 3


class VectorIndex:
    """Safe to share between threads. It connects at first use, and again after Milvus restarts.

    Only one process may write a given subject at a time, and the last write wins. A call that raises
    `ServiceUnavailable` may have been done in part, and is safe to repeat. A space that does not exist
    reads as empty.
    """

    def __init__(
        self, url: str, token: str | None = None, lite: bool = False, prefix: str = "mnemolog"
    ) -> None:
        self._connection = Connection(url, token, lite)
        self._layout = LiteLayout() if lite else ServerLayout()
        self.lite = lite
        # A collection's name has only letters, digits and underscores, and no digit first.
        escaped = re.sub(r"^[0-9]|[^A-Za-z0-9_]", lambda found: f"_{ord(found[0]):x}", prefix)
        self._family = f"{escaped}_vectors_"
        self._widths: dict[int, int] = {}
        self._loaded: set[str] = set()
        self._unflushed = True  # an earlier process may have left rows unflushed
        self._compactions = Compactions()

    def has(self, space: int) -> bool:
        return self._exists(self._collection(space))

    def ensure(self, space: int, width: int) -> None:
        collection = self._collection(space)
        with self._client() as client:
            if not self._exists(collection):
                self._loaded.discard(collection)
                try:
                    self._layout.create(client, collection, width)
                except Exception:
                    if not self._exists(collection):  # else another process made it first
                        raise
            fields = client.describe_collection(collection, timeout=TIMEOUT)["fields"]
            found = next(int(field["params"]["dim"]) for field in fields if field["name"] == "vector")
            if found != width:
                raise SetupRequired(f"{collection} has vectors {found} wide, not {width}: use a new space")
            if any(field["name"] == "subject" for field in fields) == self.lite:
                raise SetupRequired(f"{collection} was made with milvus.lite = {str(not self.lite).lower()}")
            self._load(client, collection)
        self._widths[space] = width

    def drop(self, space: int) -> None:
        self._widths.pop(space, None)
        collection = self._collection(space)
        self._loaded.discard(collection)
        if self._exists(collection):
            with self._client() as client:
                client.drop_collection(collection, timeout=TIMEOUT)

    def spaces(self) -> list[int]:
        stem = self._collection(0).removesuffix("0")
        return sorted(int(name.removeprefix(stem)) for name in self._collections() if name.startswith(stem))

    def upsert(self, space: int, subject: Subject, rows: Sequence[VectorRow]) -> None:
        """Makes the space if it is missing, as it is after Milvus has lost its files."""
        if not rows:
            return
        # A server refuses two rows of one id in a call.
        entities = columns.entities(subject, list({row.number: row for row in rows}.values()))
        collection, width = self._collection(space), len(entities[0]["vector"])
        if self._widths.get(space, width) != width:
            raise InvalidRequest(f"space {space} has vectors {self._widths[space]} wide, not {width}")
        if not self._exists(collection) or space not in self._widths:
            self.ensure(space, width)
        with self._writing() as client:
            self._layout.write(client, collection, subject.id, entities)

    def delete(self, space: int, subject_id: str, numbers: Collection[int]) -> None:
        ids = [columns.row_id(columns.checked(subject_id), number) for number in numbers]
        collection = self._collection(space)
        if ids and self._exists(collection):
            self._compactions.note_delete()
            with self._writing() as client:
                for at in range(0, len(ids), _PAGE):
                    self._layout.delete(client, collection, subject_id, ids[at : at + _PAGE])

    def search(
        self,
        space: int,
        subject: Subject,
        vector: ArrayLike,
        limit: int,
        where: VectorFilter,
        timeout: float = 1.0,
    ) -> list[tuple[int, float]]:
        """The numbers and cosines of the nearest rows that pass `where`, best first. It is exact."""
        clauses = columns.conditions(subject, where)
        if clauses is None or limit < 1:
            return []
        hits = self._connection.searcher.search(
            self._collection(space),
            self._layout.partitions(subject.id),
            " and ".join(self._layout.scope(subject.id) + clauses),
            columns.masked_units(subject, [vector])[0],
            min(limit, LARGEST_LIMIT),
            timeout,
        )
        # After a crash in mid-flush, Lite can have a row twice.
        return list({columns.number_of(id): cosine for id, cosine in hits}.items())

    def versions(self, space: int, subject_id: str, page: int = _PAGE) -> dict[int, tuple[int, int]]:
        """The version and seq of each of the subject's rows, by number."""
        return self._versions(space, subject_id, [], page)

    def count(self, space: int, subject_id: str, numbers: Collection[int]) -> int:
        """How many of these rows exist, by a strong read."""
        ids = [columns.row_id(columns.checked(subject_id), number) for number in set(numbers)]
        return sum(
            len(
                self._versions(
                    space, subject_id, [f"id in {orjson.dumps(ids[at : at + _PAGE]).decode()}"], _PAGE
                )
            )
            for at in range(0, len(ids), _PAGE)
        )

    def purge(self, subject_id: str) -> int:
        """Removes the subject from every space, looks again, and says how many rows this call removed."""
        columns.checked(subject_id)
        self._compactions.note_delete()
        removed = 0
        for collection in self._collections():
            with self._client() as client:
                self._load(client, collection)
                left = self._layout.count(client, collection, subject_id)
                # Once even if no row is left: the bytes of deleted rows may be.
                for _ in range(_PURGE_PASSES):
                    self._layout.purge(client, collection, subject_id)
                    removed += left
                    if not (left := self._layout.count(client, collection, subject_id)):
                        break
                else:
                    raise ServiceUnavailable(f"Milvus still has {left} rows of subject {subject_id}")
        return removed

    def flush(self) -> None:
        """Makes Lite's new rows cheap to search. It costs nothing if there are none, or on a server."""
        if self.lite and self._unflushed:
            self._unflushed = False
            try:
                for collection in self._collections():
                    with self._client() as client:
                        client.flush(collection, timeout=TIMEOUT)
            except BaseException:
                self._unflushed = True
                raise

    def compact_if_due(self) -> None:
        """Has a server drop deleted rows from its files. A writer calls it often: it acts once a day."""
        if not self.lite:
            self._compactions.run_if_due(self._compact)

    def ping(self, timeout: float = 2.0) -> None:
        """Raises `ServiceUnavailable` unless Milvus answers. It also readies the first search."""
        self._connection.searcher.ping(timeout)

    def close(self) -> None:
        self._connection.close()

    def _versions(
        self, space: int, subject_id: str, clauses: list[str], page: int
    ) -> dict[int, tuple[int, int]]:
        collection, scope = self._collection(space), self._layout.scope(columns.checked(subject_id))
        found: dict[int, tuple[int, int]] = {}
        if not self._exists(collection):
            return found
        with self._client() as client:
            self._load(client, collection)
            pages = client.query_iterator(
                collection,
                batch_size=page,
                filter=" and ".join(scope + clauses),
                output_fields=["number", "version", "seq"],
                partition_names=self._layout.partitions(subject_id),
                consistency_level="Strong",
                timeout=TIMEOUT,
            )
            try:
                while rows := pages.next():
                    found |= {row["number"]: (row["version"], row["seq"]) for row in rows}
            finally:
                pages.close()
        return found

    def _compact(self) -> None:
        for collection in self._collections():
            with self._client() as client:
                client.compact(collection, timeout=TIMEOUT)

    def _collection(self, space: int) -> str:
        return f"{self._family}{mask.VERSION}_{space:d}"

    def _collections(self) -> list[str]:
        """Those of every version of the mask, so that a purge misses none."""
        self.ping(TIMEOUT)
        with self._client() as client:
            names = client.list_collections(timeout=TIMEOUT)
        return [name for name in names if re.fullmatch(rf"{self._family}\d+_\d+", name)]

    def _exists(self, collection: str) -> bool:
        """Also fails at once if Milvus is down, where the client would retry for all of its time-out."""
        return self._connection.searcher.has_collection(collection, TIMEOUT)

    def _load(self, client: Any, collection: str) -> None:
        if collection not in self._loaded:
            self._layout.load(client, collection)
            self._loaded.add(collection)

    @contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            with self._connection.client() as client:
                yield client
        except ServiceUnavailable:
            self._loaded.clear()  # it may have restarted
            raise

    @contextmanager
    def _writing(self) -> Iterator[Any]:
        try:
            with self._client() as client:
                yield client
        finally:
            self._unflushed = True  # after the write, or a flush in between would clear it
