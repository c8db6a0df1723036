"""The vector index: one collection for each embedding space."""

import logging
import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf
from typing import Any

from numpy.typing import ArrayLike

from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable, SetupRequired
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks import metrics
from mnemolog.sinks.milvus import columns, mask
from mnemolog.sinks.milvus.columns import VectorFilter, VectorRow
from mnemolog.sinks.milvus.connection import Connection
from mnemolog.sinks.milvus.layouts import TIMEOUT, LiteLayout, ServerLayout, by_partition, names, scope

LARGEST_LIMIT = 16_384  # a Milvus server's
_PAGE = 4096
_PURGE_PASSES = 3
# Lite searches an unflushed row thirty times slower, but a flush writes a file for each partition.
_FLUSH_ROWS = 128  # in one partition
_FLUSH_SECONDS = 300.0

Versions = dict[int, tuple[int, int]]  # the version and seq of each of a subject's rows, by number

logger = logging.getLogger(__name__)


class VectorIndex:
    """Safe to share between threads. It connects at first use, and again after Milvus restarts.

    Only one process may write a given subject at a time, and the last write wins. A call that raises
    `ServiceUnavailable` may have been done in part, and is safe to repeat. Only `ensure` makes a space. One
    that does not exist has no rows, and can be neither written nor searched.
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
        self._widths: dict[str, int] = {}  # of the collections that are checked and loaded
        self._unflushed: Counter[str] = Counter()  # rows, by partition
        self._flush_at = 0.0  # an earlier process may have left rows unflushed

    def has(self, space: int) -> bool:
        return self._open(self._collection(space)) is not None

    def ensure(self, space: int, width: int) -> None:
        collection = self._collection(space)
        if self._open(collection) is None:
            with self._client() as client:
                try:
                    self._layout.create(client, collection, width)
                except Exception:
                    if not self._exists(collection):  # else another process made it first
                        raise
        if (found := self._require(collection)) != width:
            raise SetupRequired(f"{collection} has vectors {found} wide, not {width}: use a new space")

    def drop(self, space: int) -> None:
        if self._exists(collection := self._collection(space)):
            self._drop(collection)

    def spaces(self) -> list[int]:
        stem = self._collection(0).removesuffix("0")
        return sorted(int(name.removeprefix(stem)) for name in self._collections() if name.startswith(stem))

    def upsert(self, space: int, rows: Mapping[Subject, Sequence[VectorRow]]) -> None:
        # A server refuses two rows of one id in a call.
        entities = {
            subject.id: columns.entities(subject, list({row.number: row for row in own}.values()))
            for subject, own in rows.items()
            if own
        }
        if not entities:
            return
        collection, most = self._collection(space), self._layout.write_rows
        width = self._require(collection)
        if wrong := {len(own[0]["vector"]) for own in entities.values()} - {width}:
            raise InvalidRequest(f"space {space} has vectors {width} wide, not {min(wrong)}")
        for partition, ids in by_partition(self._layout, entities).items():
            together = [entity for id in ids for entity in entities[id]]
            with self._writing(partition, len(together)) as client:
                for at in range(0, len(together), most):
                    if self.lite:  # Its insert replaces a row of the same id; its upsert first reads each.
                        self._connection.calls.insert(
                            collection, partition, together[at : at + most], TIMEOUT
                        )
                    else:
                        client.upsert(collection, together[at : at + most], timeout=TIMEOUT)

    def delete(self, space: int, subject_id: str, numbers: Collection[int]) -> None:
        self.delete_of(space, {subject_id: numbers})

    def delete_of(self, space: int, numbers: Mapping[str, Collection[int]]) -> None:
        """By subject id. The subjects of one partition cost one call together."""
        collection, wanted = self._collection(space), {id: own for id, own in numbers.items() if own}
        if wanted and self._open(collection):
            self._delete(collection, wanted)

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
        hits = self._connection.calls.search(
            self._collection(space),
            names(self._layout.partition(subject.id)),
            " and ".join([scope([subject.id]), *clauses]),
            columns.masked_units(subject, [vector])[0],
            min(limit, LARGEST_LIMIT),
            timeout,
        )
        # After a crash in mid-flush, Lite can have a row twice.
        return list({columns.number_of(id): cosine for id, cosine in hits}.items())

    def versions(self, space: int, subject_id: str, page: int = _PAGE) -> Versions:
        return self.versions_of(space, [subject_id], page)[subject_id]

    def versions_of(self, space: int, subject_ids: Iterable[str], page: int = _PAGE) -> dict[str, Versions]:
        """By a strong read. Subjects with few rows and neighbouring ids cost one query together."""
        return self._versions(self._collection(space), subject_ids, page)

    def count(self, space: int, subject_id: str, numbers: Collection[int]) -> int:
        """How many of these rows exist, by a strong read."""
        collection, wanted = self._collection(space), sorted(set(numbers))
        if not wanted or not self._open(collection):
            return 0
        pages = (columns.numbered(wanted[at : at + _PAGE]) for at in range(0, len(wanted), _PAGE))
        return len({row["id"] for page in pages for row in self._query(collection, [subject_id], page)})

    def purge(self, subject_id: str) -> int:
        """Deletes the subject's rows from every space, looks again, and says how many this call deleted.

        Their bytes stay in Milvus's files until a compaction.
        """
        columns.checked(subject_id)
        removed = 0
        for collection in self._collections():
            for _ in range(_PURGE_PASSES):
                if not (left := self._versions(collection, [subject_id], _PAGE)[subject_id]):
                    break
                self._delete(collection, {subject_id: left})
                removed += len(left)
            else:
                raise ServiceUnavailable(f"Milvus still has rows of subject {subject_id}")
        return removed

    def compact_subjects(self, subject_ids: Collection[str]) -> None:
        """On Lite, no file has a byte of these subjects' deleted or replaced rows afterwards. It costs one
        rewrite for each partition that they are in. A server can only compact all: see `compact_all`."""
        if not self.lite or not subject_ids:
            return
        for collection in filter(self._open, self._collections()):
            for partition in by_partition(self._layout, subject_ids):
                if not self._connection.calls.compact(collection, partition):
                    logger.warning("Milvus Lite could not compact %s, which is dropped instead", collection)
                    self._drop(collection)
                    break
                metrics.milvus_compactions.inc()

    def compact_all(self) -> None:
        """Asks a server to rewrite its files without the deleted rows, which it does in the background."""
        for collection in self._collections():
            with self._client() as client:
                client.compact(collection, timeout=TIMEOUT)

    def flush(self) -> None:
        """Makes Lite's new rows cheap to search, and safe from a power cut."""
        if self.lite:
            for collection in self._collections():
                with self._client() as client:
                    client.flush(collection, timeout=TIMEOUT)
        self._unflushed.clear()
        self._flush_at = inf

    def flush_if_due(self) -> None:
        if time.monotonic() >= self._flush_at:
            self.flush()

    def ping(self, timeout: float = 2.0) -> None:
        """Raises `ServiceUnavailable` unless Milvus answers. It also readies the first search."""
        # Not `CheckHealth`, which fails when any collection of the server lags, ours or not.
        self._connection.calls.has_collection(self._collection(0), timeout)

    def close(self) -> None:
        self._connection.close()

    def _versions(self, collection: str, subject_ids: Iterable[str], page: int) -> dict[str, Versions]:
        groups = by_partition(self._layout, subject_ids).values()
        found: dict[str, Versions] = {id: {} for ids in groups for id in ids}
        for ids in groups if self._open(collection) else ():
            rows = self._query(collection, ids, limit=page)
            if len(rows) == page:
                rows = [row for id in ids for row in self._scan(collection, id, page)]
            for row in rows:
                found[row["subject"]][row["number"]] = row["version"], row["seq"]
        return found

    def _scan(self, collection: str, subject_id: str, page: int) -> Iterator[dict[str, Any]]:
        """By ranges of numbers. pymilvus's iterator starts with a query of all partitions."""
        low = 0
        while self._query(collection, [subject_id], f"number >= {low}", limit=1):
            yield from self._query(collection, [subject_id], f"number >= {low}", f"number < {low + page}")
            low += page

    def _query(
        self, collection: str, subject_ids: Sequence[str], *clauses: str, limit: int = LARGEST_LIMIT
    ) -> list[dict[str, Any]]:
        """The subjects are of one partition."""
        with self._client() as client:
            rows = client.query(
                collection,
                " and ".join([scope(subject_ids), *clauses]),
                ["subject", "number", "version", "seq"],
                partition_names=names(self._layout.partition(subject_ids[0])),
                limit=limit,
                consistency_level="Strong",
                timeout=TIMEOUT,
            )
        return list(rows)

    def _delete(self, collection: str, numbers: Mapping[str, Iterable[int]]) -> None:
        for partition, subject_ids in by_partition(self._layout, numbers).items():
            ids = [columns.row_id(id, number) for id in subject_ids for number in numbers[id]]
            with self._writing(partition, 0) as client:
                for at in range(0, len(ids), _PAGE):
                    client.delete(
                        collection,
                        ids=ids[at : at + _PAGE],
                        partition_name=partition or None,
                        timeout=TIMEOUT,
                    )

    def _collection(self, space: int) -> str:
        return f"{self._family}{mask.VERSION}_{space:d}"

    def _collections(self) -> list[str]:
        """Those of every version of the mask, so that a purge misses none."""
        self.ping(TIMEOUT)
        with self._client() as client:
            found = client.list_collections(timeout=TIMEOUT)
        return [name for name in found if re.fullmatch(rf"{self._family}\d+_\d+", name)]

    def _exists(self, collection: str) -> bool:
        """Also fails at once if Milvus is down, where the client would retry for all of its time-out."""
        return self._connection.calls.has_collection(collection, TIMEOUT)

    def _require(self, collection: str) -> int:
        if (width := self._open(collection)) is None:
            raise ServiceUnavailable(f"Milvus has no collection {collection}; its sink will make it again")
        return width

    def _open(self, collection: str) -> int | None:
        """Readies a collection for use, and gives the width of its vectors. None if there is none."""
        if not self._exists(collection):
            self._widths.pop(collection, None)
            return None
        if width := self._widths.get(collection):
            return width
        with self._client() as client:
            described = client.describe_collection(collection, timeout=TIMEOUT)
            fields = {field["name"]: field for field in described["fields"]}
            if fields.get("subject", {}).get("is_partition_key", False) == self.lite:
                raise SetupRequired(f"{collection} was made with milvus.lite = {str(not self.lite).lower()}")
            if "subject" not in fields:
                # The sink fills a missing collection from Postgres, so this is the whole migration.
                logger.warning("%s has a partition for each subject, and is replaced", collection)
                self._drop(collection)
                return None
            self._layout.load(client, collection)
        self._widths[collection] = width = int(fields["vector"]["params"]["dim"])
        return width

    def _drop(self, collection: str) -> None:
        self._widths.pop(collection, None)
        with self._client() as client:
            client.drop_collection(collection, timeout=TIMEOUT)

    @contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            with self._connection.client() as client:
                yield client
        except ServiceUnavailable:
            self._widths.clear()  # it may have restarted
            raise

    @contextmanager
    def _writing(self, partition: str, rows: int) -> Iterator[Any]:
        with self._client() as client:
            yield client
        self._unflushed[partition] += rows
        wait = 0.0 if self._unflushed[partition] >= _FLUSH_ROWS else _FLUSH_SECONDS
        self._flush_at = min(self._flush_at, time.monotonic() + wait)
