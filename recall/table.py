"""One subject's memories as columns of numbers and keyed hashes. A table holds no text, and never changes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mnemolog.language.indexing import TERM_BYTES
from mnemolog.recall.columns import ROW, Rows, describe
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject

Mask = NDArray[np.bool_]
Places = NDArray[np.intp]
Scores = NDArray[np.float32]

_RAW = np.dtype(f"V{ROW.itemsize}")


@dataclass(frozen=True, slots=True)
class Table:
    """Rows lie in order of conversation, so that a turn's neighbours are the rows beside it."""

    rows: Rows
    terms: NDArray[np.uint32]  # every term of every row, and a tag for each entity
    owners: NDArray[np.int32]  # the row of each term
    audiences: tuple[frozenset[str], ...]  # what the `audience` column counts through

    def visible(self, audiences: Iterable[str]) -> Mask:
        allowed = np.array([not audience.isdisjoint(audiences) for audience in self.audiences], bool)
        mask: Mask = allowed[self.rows["audience"]]
        return mask

    def find(self, wanted: NDArray[np.uint32]) -> tuple[Places, NDArray[np.int32]]:
        """For each occurrence of a wanted term: its place in `wanted`, and its row."""
        sieve = np.zeros(1 << 16, bool)
        sieve[wanted & 0xFFFF] = True
        near = np.flatnonzero(sieve.take(self.terms & 0xFFFF))
        order = np.argsort(wanted)
        which = order[np.searchsorted(wanted, self.terms[near], sorter=order) % max(len(wanted), 1)]
        equal = wanted[which] == self.terms[near]
        return which[equal], self.owners[near[equal]]

    def changed(
        self, subject: Subject, added: Iterable[tuple[Record, int, bytes]], dropped: Mask | None = None
    ) -> "Table":
        """A table without the `dropped` rows, and with these records, each given with its seq and terms."""
        audiences = {audience: code for code, audience in enumerate(self.audiences)}
        fresh, packed = describe(subject, added, audiences)
        rows = np.concatenate([_raw(self.rows), _raw(fresh)]).view(ROW)
        kept = np.ones(len(rows), bool)
        if dropped is not None:
            kept[: len(dropped)] = ~dropped
        order = np.lexsort((rows["version"], rows["number"], rows["time"], rows["thread"]))
        order = order[kept[order]]
        moved = np.full(len(rows), -1, np.int32)
        moved[order] = np.arange(len(order))
        counts = np.array([len(one) // TERM_BYTES for one in packed], np.intp)
        owners = moved[np.concatenate([self.owners, np.repeat(np.arange(len(self.rows), len(rows)), counts)])]
        found = np.concatenate([self.terms, np.frombuffer(b"".join(packed), np.uint32)])
        return Table(take(rows, order), found[owners >= 0], owners[owners >= 0], tuple(audiences))


EMPTY = Table(np.zeros(0, ROW), np.zeros(0, np.uint32), np.zeros(0, np.int32), ())


def take(rows: Rows, places: Places) -> Rows:
    return _raw(rows).take(places).view(ROW)


def join(parts: list[Rows]) -> Rows:
    return parts[0] if len(parts) == 1 else np.concatenate([_raw(part) for part in parts]).view(ROW)


def _raw(rows: Rows) -> Rows:
    """NumPy copies a structured array field by field, and plain bytes many times faster."""
    return rows.view(_RAW)
