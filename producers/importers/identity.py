"""Ids for rows that have none, the same on every run."""

import hashlib
import os
import sqlite3
from typing import Protocol


class IdSource(Protocol):
    def next(self, content: bytes) -> str: ...

    def is_new_turn(self, turn: str, trace: object) -> bool: ...


class Ids:
    """An id comes from the content, and from how often the same content came before it in the file.

    So it outlasts a new name or encoding, rows added at the end, and the repair of other rows, while
    a sentence that is said twice is still two events.
    """

    def __init__(self) -> None:
        # SQLite moves a nameless database to a temporary file as it grows. That holds salted hashes only.
        self._salt = os.urandom(16)
        self._seen = sqlite3.connect("", check_same_thread=False)
        self._seen.execute("PRAGMA journal_mode = OFF")
        self._seen.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID")

    def next(self, content: bytes) -> str:
        digest = hashlib.sha256(content).digest()
        return f"import-{digest[:12].hex()}-{self._count(digest)}"

    def is_new_turn(self, turn: str, trace: object) -> bool:
        """Traces repeat the conversation so far, and may come in any order. `trace` is the one that adds
        this turn, or None where it is only repeated."""
        first = self._count(f"turn {turn}".encode()) == 1
        if trace is None:
            if first:
                self._count(f"early {turn}".encode())
            return first
        if self._count(f"trace {trace!a} {turn}".encode()) > 1:
            return False  # by another span of this trace
        # It may have been read already, in the history of a later trace.
        return not (self._count(f"added {turn}".encode()) == 1 and self._count(f"early {turn}".encode()) > 1)

    def _count(self, content: bytes) -> int:
        """How often this was given, this time included."""
        salted = (hashlib.blake2b(content, key=self._salt, digest_size=12).digest(),)
        if self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?, 1)", salted).rowcount:
            return 1
        self._seen.execute("UPDATE seen SET times = times + 1 WHERE digest = ?", salted)
        return int(self._seen.execute("SELECT times FROM seen WHERE digest = ?", salted).fetchone()[0])

    def close(self) -> None:
        self._seen.close()
