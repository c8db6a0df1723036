"""The in-process cache: each subject's table, records and vectors, brought up to date before each use."""

import logging
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnemolog.recall.cache import snapshot
from mnemolog.recall.cache.table import EMPTY, Places, Scores, Selected, Table
from mnemolog.recall.cache.vectors import CachedVectors
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks.keyring.subjects import KeyCache
from mnemolog.sinks.postgres import search
from mnemolog.sinks.postgres.database import Connection, Database
from mnemolog.sinks.postgres.snapshots import read_snapshot
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.postgres.subjects import read_subjects

MAX_BYTES = 256 * 2**20
MAX_VECTORS = 65_536  # of one subject
_MAX_RECORD_BYTES = 4 * 2**20  # likewise
_ENTRY_BYTES = 1_000
_PAGE = 2_000
# A subject with this many memories gets a snapshot.
SNAPSHOT_MEMORIES = 5_000

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class CachedSubject:
    """What this process keeps of one subject."""

    seq: int = 0
    uses_snapshot: bool = True
    table: Table = EMPTY
    # By the seq of their row, with their sealed size; only while the subject is small.
    records: dict[int, tuple[Record, int]] = field(default_factory=dict)
    record_bytes: int = 0
    # A guard policy, and by seq whether its check on read withholds the record.
    verdicts: tuple[object, dict[int, bool]] = field(default_factory=lambda: (None, {}))
    vectors: CachedVectors | None = None
    # By a flow's definition: the highest seq looked at, and the numbers of the memories that it needs.
    flows: dict[str, tuple[int, frozenset[int]]] = field(default_factory=dict)
    # For each of a few audiences: the state that its profile was made from, and that profile.
    profiles: dict[tuple[str, ...], tuple[object, Any]] = field(default_factory=dict)
    selected: Selected | None = None  # by the last recall that began with this subject
    counted: int = 0  # the bytes that the cache has counted for it
    loading_until: float = 0.0  # no other load of all vectors starts before this
    lock: threading.Lock = field(default_factory=threading.Lock)
    vectors_lock: threading.Lock = field(default_factory=threading.Lock)

    def refresh(
        self, database: Database, subject: Subject, memory_seq: int, max_records: int
    ) -> tuple[Table, bool]:
        """The table at `memory_seq` or later, and whether it was here already."""
        with self.lock:
            if self.seq == memory_seq:
                return self.table, True
            with database.connection() as connection:
                if self.seq > memory_seq:
                    # Another recall has got ahead of this one, unless Postgres went back to a backup.
                    row = read_subjects(connection, [subject.id]).get(subject.id)
                    if row is not None and row.memory_seq >= self.seq:
                        return self.table, True
                    self.seq, self.table, self.vectors, self.flows = 0, EMPTY, None, {}
                    self.profiles = {}
                    self.records, self.record_bytes, self.verdicts = {}, 0, (None, {})
                if self.uses_snapshot and self.seq == 0 and memory_seq >= SNAPSHOT_MEMORIES:
                    self._load_snapshot(connection, subject)
                changed = {one.number: one for one in search.read_changed(connection, subject, self.seq)}
            if changed:
                added = ((one.record, one.seq, one.terms) for one in changed.values() if one.record)
                dropped = np.isin(self.table["number"], list(changed))
                outdated = self.table["seq"][dropped].tolist()
                self.table, self.selected = self.table.changed(subject, added, dropped), None
                self._keep_records(changed.values(), outdated, max_records)
            self.seq = max(self.seq, memory_seq)
            return self.table, False

    def _load_snapshot(self, connection: Connection, subject: Subject) -> None:
        try:
            if found := read_snapshot(connection, subject, snapshot.snapshot_format()):
                self.seq, self.table = found[0], snapshot.decode(found[1])
        except BrokenSeal as error:
            logger.warning("The memories are read instead of their snapshot: %s", error)

    def _keep_records(self, changed: Iterable[search.Indexed], outdated: list[int], max_records: int) -> None:
        for seq in outdated:
            self.record_bytes -= self.records.pop(seq, (None, 0))[1]
            self.verdicts[1].pop(seq, None)
        for one in changed:
            if one.record is not None and len(self.table) <= max_records:
                self.records[one.seq] = one.record, one.size
                self.record_bytes += one.size
        if len(self.table) > max_records or self.record_bytes > _MAX_RECORD_BYTES:
            self.records, self.record_bytes, self.verdicts = {}, 0, (None, {})

    def vectors_of(
        self,
        database: Database,
        subject: Subject,
        space: EmbeddingSpace,
        numbers: NDArray[np.int32],
        seqs: NDArray[np.int64],
    ) -> tuple[CachedVectors, Places]:
        """Where the vector of each of these memories lies, or -1 if it is not embedded yet."""
        vectors = self.vectors
        if vectors is None or vectors.space != space.id:
            vectors = CachedVectors.empty(space.id, space.width)
        slots = vectors.slots(seqs)
        if (absent := slots < 0).any():
            missing = dict(zip(numbers[absent].tolist(), seqs[absent].tolist(), strict=True))
            with database.connection() as connection:
                found = search.read_vectors(connection, subject, space, missing)
            if found:
                added = {missing[number]: vector for number, vector in found.items()}
                vectors = self._add_vectors(vectors, added, seqs)
                slots = vectors.slots(seqs)
        return vectors, slots

    def _add_vectors(
        self, vectors: CachedVectors, added: dict[int, Scores], needed: NDArray[np.int64]
    ) -> CachedVectors:
        """Those of changed memories go, and with no room all that are not `needed`."""
        with self.vectors_lock:
            if self.vectors is not None and self.vectors.space == vectors.space:
                vectors = self.vectors
            rows = self.table
            room = len(vectors.seqs) + len(added) <= MAX_VECTORS
            kept = np.isin(vectors.seqs, np.concatenate([needed, rows["seq"]]) if room else needed)
            self.vectors = vectors.changed(kept, added, min(len(rows), MAX_VECTORS))
            return self.vectors

    def missing_vectors(self, space: EmbeddingSpace) -> int | None:
        """About how many of the subject's vectors are not here. None if none is."""
        vectors = self.vectors
        if vectors is None or vectors.space != space.id:
            return None
        return int(np.count_nonzero(self.table["embedded"])) - len(vectors.seqs)

    def load_vectors(self, database: Database, subject: Subject, space: EmbeddingSpace) -> None:
        rows = self.table
        numbers, seqs = rows["number"][rows["embedded"]], rows["seq"][rows["embedded"]]
        for at in range(0, len(numbers), _PAGE):
            self.vectors_of(database, subject, space, numbers[at : at + _PAGE], seqs[at : at + _PAGE])

    def size(self) -> int:
        vectors = self.vectors.matrix.nbytes if self.vectors else 0
        records = 2 * self.record_bytes + _ENTRY_BYTES * len(self.records)
        selected = self.selected.size() if self.selected else 0
        return _ENTRY_BYTES + vectors + records + selected + self.table.size()


class SubjectCache:
    """An entry lives no longer than its subject's key does in this process, which an erasure ends at once."""

    def __init__(self, keys: KeyCache, max_bytes: int = MAX_BYTES) -> None:
        self._keys, self._max_bytes = keys, max_bytes
        self._subjects: dict[str, CachedSubject] = {}  # least recently used first
        self._bytes = 0
        self._lock = threading.Lock()
        keys.on_drop(self.drop)

    def __contains__(self, subject_id: str) -> bool:
        return subject_id in self._subjects

    def of(self, subject: Subject) -> CachedSubject:
        with self._lock:
            cached = self._subjects.pop(subject.id) if subject.id in self._subjects else CachedSubject()
            self._subjects[subject.id] = cached
        # After it is in place: if the key left before this, nobody else would drop it.
        if self._keys.by_id(subject.id) is None:
            self.drop(subject.id)
        return cached

    def account(self, subject_id: str) -> None:
        """Count what an entry has grown to, and evict the least recently used past the limit."""
        with self._lock:
            if cached := self._subjects.get(subject_id):
                size = cached.size()
                self._bytes += size - cached.counted
                cached.counted = size
            while self._bytes > self._max_bytes and len(self._subjects) > 1:
                self._bytes -= self._subjects.pop(next(iter(self._subjects))).counted

    def drop(self, subject_id: str) -> None:
        with self._lock:
            if cached := self._subjects.pop(subject_id, None):
                self._bytes -= cached.counted
