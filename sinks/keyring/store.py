"""Where the keyring keeps its entries: small JSON values under paths."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol

import orjson

from mnemolog.schemas.errors import ServiceUnavailable

Value = dict[str, Any]


class Store(Protocol):
    def get(self, path: str) -> Value | None: ...

    def put(self, path: str, value: Value) -> None: ...

    def create(self, path: str, value: Value) -> Value:
        """Atomically write `value` unless the path is taken. Gives what the path now holds."""

    def delete(self, path: str) -> None:
        """Leaves no copy of the value."""

    def names(self, folder: str) -> list[str]:
        """The last part of each path under `folder/`."""

    def batch(self) -> AbstractContextManager[None]:
        """Groups writes for speed. Callers order them so that a crash between two is safe."""

    def close(self) -> None: ...


class SqliteStore:
    """For one host. Deleted keys leave no bytes: `secure_delete` is on, and there is no WAL file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def get(self, path: str) -> Value | None:
        rows = self._run("SELECT value FROM entries WHERE path = ?", path)
        return orjson.loads(rows[0][0]) if rows else None

    def put(self, path: str, value: Value) -> None:
        self._run("INSERT OR REPLACE INTO entries VALUES (?, ?)", path, orjson.dumps(value))

    def create(self, path: str, value: Value) -> Value:
        with self.batch():
            self._run("INSERT OR IGNORE INTO entries VALUES (?, ?)", path, orjson.dumps(value))
            return self.get(path) or value

    def delete(self, path: str) -> None:
        self._run("DELETE FROM entries WHERE path = ?", path)

    def names(self, folder: str) -> list[str]:
        # "0" is the character after "/".
        rows = self._run("SELECT path FROM entries WHERE path > ? AND path < ?", f"{folder}/", f"{folder}0")
        return [path[len(folder) + 1 :] for (path,) in rows]

    @contextmanager
    def batch(self) -> Iterator[None]:
        with self._lock:
            if self._connection is not None and self._connection.in_transaction:
                yield
                return
            self._run("BEGIN IMMEDIATE")
            try:
                yield
                self._run("COMMIT")
            except BaseException:
                self.close()  # which rolls back
                raise

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _run(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock:
            try:
                self._connection = self._connection or self._connect()
                return self._connection.execute(sql, parameters).fetchall()
            except (sqlite3.Error, OSError) as error:
                self.close()
                raise ServiceUnavailable(f"The keyring is away ({error}); retry later.") from error

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600))
        connection = sqlite3.connect(self._path, timeout=5, isolation_level=None, check_same_thread=False)
        connection.executescript(
            "PRAGMA secure_delete = ON; PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;"
            "CREATE TABLE IF NOT EXISTS entries (path TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID"
        )
        return connection
