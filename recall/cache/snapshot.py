"""A table as bytes, which load some fifty times faster than its memories are unsealed and described."""

import hashlib
from functools import cache
from importlib.metadata import version
from importlib.resources import files

import msgspec
import numpy as np

from mnemolog.recall.cache.columns import ROW
from mnemolog.recall.cache.table import Table

# The code that decides what a table holds.
_SOURCES = ("cache/columns.py", "cache/table.py", "cache/snapshot.py", "cue_words.py", "profile.py")
_NUMERIC = [name for name in ROW.names or () if name != "corrects"]


class _Stored(msgspec.Struct):
    columns: dict[str, memoryview]
    corrects: dict[int, list[bytes]]  # by row
    terms: memoryview
    term_rows: memoryview
    is_first_use: memoryview
    audiences: tuple[frozenset[str], ...]


@cache
def snapshot_format() -> str:
    """A snapshot by other code is not read, so none needs a migration."""
    sources = [files("mnemolog.recall").joinpath(name).read_bytes() for name in _SOURCES]
    return hashlib.sha256(b"".join([version("mnemolog").encode(), *sources])).hexdigest()[:16]


def encode(table: Table) -> bytes:
    corrections = np.flatnonzero(table["is_correction"]).tolist()
    stored = _Stored(
        {name: table[name].data for name in _NUMERIC},
        {row: table["corrects"][row] for row in corrections},
        table.terms.data,
        table.term_rows.data,
        table.is_first_use.data,
        table.audiences,
    )
    return msgspec.msgpack.encode(stored)


def decode(plain: bytes) -> Table:
    """The arrays are copied, since numpy is slow on those that are not aligned."""
    stored = msgspec.msgpack.decode(plain, type=_Stored)
    columns = {name: np.frombuffer(stored.columns[name], ROW[name]).copy() for name in _NUMERIC}
    columns["corrects"] = np.zeros(len(columns["number"]), object)
    for row, ids in stored.corrects.items():
        columns["corrects"][row] = ids
    return Table(
        columns,
        np.frombuffer(stored.terms, np.uint32).copy(),
        np.frombuffer(stored.term_rows, np.int32).copy(),
        np.frombuffer(stored.is_first_use, bool).copy(),
        stored.audiences,
    )
