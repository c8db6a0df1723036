"""Memories as columns of numbers and keyed hashes. A table holds no text, and never changes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mnemolog.language.indexing import TERM_BYTES
from mnemolog.recall.cache.columns import ROW, describe, field_hash, term_hashes
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject

Column = NDArray[Any]
Mask = NDArray[np.bool_]
Places = NDArray[np.intp]
Scores = NDArray[np.float32]
Derived = TypeVar("Derived")


@dataclass(frozen=True, slots=True)
class Table:
    """One subject's memories, in order of conversation: a turn's neighbours are the rows beside it."""

    columns: dict[str, Column]
    terms: NDArray[np.uint32]  # every term of every row, and a tag for each entity
    term_rows: NDArray[np.int32]  # the row of each term
    is_first_use: Mask  # of each term
    audiences: tuple[frozenset[str], ...]  # what the `audience` column counts through
    profile_revision: int = 0  # rises with every change that can alter the profile
    serial: int = field(default_factory=count().__next__)  # no other table of this process has it

    def __len__(self) -> int:
        return len(self.columns["number"])

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def visible(self, audiences: Iterable[str]) -> Mask:
        allowed = np.array([not audience.isdisjoint(audiences) for audience in self.audiences], bool)
        mask: Mask = allowed.take(self["audience"])
        return mask

    def find(self, wanted: NDArray[np.uint32]) -> tuple[Places, NDArray[np.int32]]:
        """For each occurrence of a wanted term: its place in `wanted`, and its row."""
        which, where = _occurrences(wanted, self.terms)
        return which, self.term_rows[where]

    def size(self) -> int:
        """In bytes."""
        return len(self) * ROW.itemsize + self.terms.nbytes + self.term_rows.nbytes + self.is_first_use.nbytes

    def changed(
        self, subject: Subject, added: Iterable[tuple[Record, int, bytes]], dropped: Mask | None = None
    ) -> "Table":
        """A table without the `dropped` rows, and with these records, each given with its seq and terms."""
        audiences = {audience: code for code, audience in enumerate(self.audiences)}
        fresh, packed = describe(subject, added, audiences)
        joined = {name: np.concatenate([column, fresh[name]]) for name, column in self.columns.items()}
        total = len(self) + len(fresh)
        kept = np.ones(total, bool)
        if dropped is not None:
            kept[: len(dropped)] = ~dropped
        order = np.lexsort((joined["version"], joined["number"], joined["time"], joined["thread"]))
        order = order[kept[order]]
        moved = np.full(total, -1, np.int32)
        moved[order] = np.arange(len(order))
        counts = np.array([len(one) // TERM_BYTES for one in packed], np.intp)
        rows = moved[np.concatenate([self.term_rows, np.repeat(np.arange(len(self), total), counts)])]
        found = np.concatenate([self.terms, np.frombuffer(b"".join(packed), np.uint32)])
        columns = {name: column.take(order, axis=0) for name, column in joined.items()}
        columns["topics"] = _topics(columns)
        touched = np.concatenate([found[len(self.terms) :], found[rows < 0]])
        first = np.concatenate([self.is_first_use, np.zeros(counts.sum(), bool)])[rows >= 0]
        found, rows = found[rows >= 0], rows[rows >= 0]
        _mark_first_uses(first, _occurrences(np.unique(touched), found)[1], found, rows, columns)
        columns["new_terms"] = np.bincount(rows[first], minlength=len(order)).astype(np.int32)
        revised = not kept.all() or fresh["lasting"].any()
        return Table(columns, found, rows, first, tuple(audiences), self.profile_revision + int(revised))


def _mark_first_uses(
    first: Mask,
    places: Places,
    terms: NDArray[np.uint32],
    rows: NDArray[np.int32],
    columns: dict[str, Column],
) -> None:
    """Among the `places` of `terms`. Each audience has its own first use, so nothing hidden moves a score."""
    first[places] = False
    places = places[columns["is_original"][rows[places]]]
    uses = terms[places] ^ (columns["audience"][rows[places]].astype(np.uint32) * np.uint32(0x9E3779B1))
    order = np.argsort(
        uses.astype(np.uint64) << np.uint64(32) | columns["number"][rows[places]].astype(np.uint64)
    )
    first[places[order[np.diff(uses[order].astype(np.int64), prepend=-1) != 0]]] = True


def _topics(columns: dict[str, Column]) -> Column:
    """A finding has its turn's audience, so whoever sees the turn may be moved by its topics."""
    topics = np.zeros_like(columns["topic"])
    if len(findings := np.flatnonzero(columns["topic"])):
        order = np.argsort(columns["short_id"])
        quoted = columns["quotes"][findings]
        turns = order[np.searchsorted(columns["short_id"], quoted, sorter=order) % len(order)]
        np.bitwise_or.at(topics, turns, columns["topic"][findings] * (columns["short_id"][turns] == quoted))
    return topics


EMPTY = Table(
    {name: np.zeros(0, ROW)[name] for name in ROW.names or ()},
    np.zeros(0, np.uint32),
    np.zeros(0, np.int32),
    np.zeros(0, bool),
    (),
)


@dataclass(slots=True)
class Selected:
    """All that follows from which rows are selected, whatever the query. It is never changed in place."""

    identity: list[tuple[int, bytes]]
    places: list[Places]  # in each table
    moved: list[Places]  # for each row of each table, its place in the selection, or -1
    source: Places
    table_row: Places
    known: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, sources: Sequence[tuple[Subject, Table, Mask]], last: "Selected | None") -> "Selected":
        identity = [(table.serial, np.packbits(chosen).tobytes()) for _, table, chosen in sources]
        if last is not None and last.identity == identity:
            return last
        places, moved = [np.flatnonzero(chosen) for _, _, chosen in sources], list[Places]()
        for at, (_, _, chosen) in enumerate(sources):
            moved.append(np.where(chosen, np.cumsum(chosen) - 1 + sum(map(len, places[:at])), -1))
        source = np.repeat(np.arange(len(sources)), [len(own) for own in places])
        return cls(identity, places, moved, source, np.concatenate(places))

    def size(self) -> int:
        """In bytes, about: most columns, and what the ranking derives from them."""
        return len(self.source) * ROW.itemsize


class Selection:
    """The rows that one recall may look at, from the tables of one subject or several, end to end.

    A row that the caller may not see is not in here, so it cannot move any score. A column is copied only
    when it is asked for, and not again if the `last` recall selected the same rows.
    """

    def __init__(self, sources: Sequence[tuple[Subject, Table, Mask]], last: Selected | None = None) -> None:
        self._sources = sources
        self.selected = selected = Selected.of(sources, last)
        self._places, self._known = selected.places, selected.known
        self.source, self.table_row = selected.source, selected.table_row

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, name: str) -> Column:
        column: Column | None = self._known.get(name)
        if column is None:
            column = self._known[name] = self.gather([table[name] for _, table, _ in self._sources])
        return column

    def derived(self, derive: Callable[["Selection"], Derived]) -> Derived:
        """What `derive` makes of these rows, worked out once. It must keep no reference to the selection."""
        if derive not in self._known:
            self._known[derive] = derive(self)
        found: Derived = self._known[derive]
        return found

    def gather(self, columns: Sequence[Column]) -> Column:
        """The selected rows of a column of each table."""
        parts = [
            column if len(own) == len(column) else column.take(own, axis=0)
            for column, own in zip(columns, self._places, strict=True)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def find(self, terms: Sequence[str]) -> tuple[Places, Places, Places]:
        """For each pair of a term and a row that has it: the term's place, the row, and how often."""
        pairs = []
        for (subject, table, _), moved in zip(self._sources, self.selected.moved, strict=True):
            which, rows = table.find(term_hashes(subject, terms))
            places = moved[rows]
            pairs.append((which * len(self) + places)[places >= 0])
        distinct, counts = np.unique(np.concatenate(pairs), return_counts=True)
        return *np.divmod(distinct, max(len(self), 1)), counts

    def speaker_among(self, terms: Sequence[str]) -> Places:
        """For each row, the place of the term that names its speaker, or -1."""
        speakers, of_row = self.derived(_speakers)
        hashes = [term_hashes(subject, terms).tolist() for subject, _, _ in self._sources]
        places = [dict(zip(own[::-1], range(len(own) - 1, -1, -1), strict=True)) for own in hashes]
        named = [places[at].get(first, places[at].get(last, -1)) for at, first, last in speakers]
        return np.array(named, np.intp).take(of_row)

    def key_among(self, keys: Sequence[str]) -> Mask:
        return self.gather(
            [
                (table["key"] == np.array([[field_hash(subject, key)] for key in keys])).any(axis=0)
                for subject, table, _ in self._sources
            ]
        )


def _speakers(rows: Selection) -> tuple[list[tuple[int, int, int]], Places]:
    """Each distinct speaker's source and two hashes, and the speaker of each row."""
    both = rows["speaker_first"].astype(np.uint64) << np.uint64(32) | rows["speaker_last"]
    names = np.unique(both, return_inverse=True)[1]
    _, firsts, of_row = np.unique(rows.source * len(rows) + names, return_index=True, return_inverse=True)
    columns = (rows.source, rows["speaker_first"], rows["speaker_last"])
    return list(zip(*(column[firsts].tolist() for column in columns), strict=True)), of_row


def _occurrences(wanted: NDArray[np.uint32], hashes: NDArray[np.uint32]) -> tuple[Places, Places]:
    """For each of the hashes that is wanted: its place in `wanted`, and its own."""
    sieve = np.zeros(1 << 16, bool)
    sieve[wanted & 0xFFFF] = True
    near = np.flatnonzero(sieve.take(hashes & 0xFFFF))
    order = np.argsort(wanted)
    which = order[np.searchsorted(wanted, hashes[near], sorter=order) % max(len(wanted), 1)]
    equal = wanted[which] == hashes[near]
    return which[equal], near[equal]
