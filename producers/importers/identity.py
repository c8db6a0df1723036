"""Ids for rows that have none, the same on every run."""

import hashlib
import os
import sqlite3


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
        salted = (hashlib.blake2b(digest, key=self._salt, digest_size=12).digest(),)
        times = 1
        if not self._seen.execute("INSERT OR IGNORE INTO seen VALUES (?, 1)", salted).rowcount:
            self._seen.execute("UPDATE seen SET times = times + 1 WHERE digest = ?", salted)
            (times,) = self._seen.execute("SELECT times FROM seen WHERE digest = ?", salted).fetchone()
        return f"import-{digest[:12].hex()}-{times}"

    def close(self) -> None:
        self._seen.close()
