"""Where the keyring keeps its entries: small JSON values under paths."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

import orjson

from mnemolog.schemas.errors import ServiceUnavailable

_PADDING = b" " * 104

Value = dict[str, Any]
Item = TypeVar("Item")
Result = TypeVar("Result")

# The path that marks a store to which a keyring is being moved.
MOVING = "moving"


class Store(Protocol):
    def get(self, path: str) -> Value | None: ...

    def put(self, path: str, value: Value) -> None: ...

    def create(self, path: str, value: Value) -> Value:
        """Atomically write `value` unless the path is taken. Gives what the path now has."""

    def delete(self, path: str) -> None:
        """Leaves no copy of the value."""

    def discard(self, path: str, value: Value) -> None:
        """Atomically delete the entry if it is `value`. Its path may stay listed until `delete`."""

    def names(self, folder: str) -> list[str]:
        """The rest of each path under `folder/`, in order."""

    def paths(self) -> list[str]: ...

    def batch(self) -> AbstractContextManager[None]:
        """Groups writes for speed only. Callers order them so that a crash or a rival between two is safe."""

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Maps `work`, which uses the store, over the items. The calls may overlap, and must not nest."""

    def close(self) -> None: ...


class SqliteStore:
    """For one host. Deleted keys leave no bytes: `secure_delete` is on, and there is no WAL file.

    That alone is not enough: as SQLite rebalances its tree it leaves copies of rows in the pages' free
    space. A page of 512 bytes has at most 102 of a row, so the padding pushes every value onto overflow
    pages, which are never copied and are zeroed when they are freed.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def get(self, path: str) -> Value | None:
        rows = self._run("SELECT value FROM entries WHERE path = ?", path)
        return orjson.loads(rows[0][0]) if rows else None

    def put(self, path: str, value: Value) -> None:
        self._run("INSERT OR REPLACE INTO entries VALUES (?, ?)", path, _PADDING + orjson.dumps(value))

    def create(self, path: str, value: Value) -> Value:
        with self.batch():
            self._run("INSERT OR IGNORE INTO entries VALUES (?, ?)", path, _PADDING + orjson.dumps(value))
            return self.get(path) or value

    def delete(self, path: str) -> None:
        self._run("DELETE FROM entries WHERE path = ?", path)

    def discard(self, path: str, value: Value) -> None:
        with self.batch():
            if self.get(path) == value:
                self.delete(path)

    def names(self, folder: str) -> list[str]:
        # "0" is the character after "/".
        rows = self._run("SELECT path FROM entries WHERE path >= ? AND path < ?", f"{folder}/", f"{folder}0")
        return [path[len(folder) + 1 :] for (path,) in rows]

    def paths(self) -> list[str]:
        return [path for (path,) in self._run("SELECT path FROM entries")]

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(map(work, items))

    def retire(self, keyring_id: str) -> None:
        """Destroys every entry, and makes the file fail for all, even those who have it open."""
        with self.batch():
            self._run("DROP TABLE entries")
            self._run("CREATE TABLE moved AS SELECT ? AS keyring", keyring_id)

    def retired(self) -> str | None:
        """The id of the keyring that was moved out of this file."""
        try:
            with closing(sqlite3.connect(self._path, timeout=5)) as connection:
                return _moved_keyring(connection)
        except sqlite3.Error as error:
            raise _unavailable(error) from error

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
                raise _unavailable(error) from error

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600))
        connection = sqlite3.connect(self._path, timeout=5, isolation_level=None, check_same_thread=False)
        if _moved_keyring(connection):
            connection.close()
            raise ServiceUnavailable("The keyring was moved to Vault: set keyring.url and its token.")
        connection.executescript(
            "PRAGMA page_size = 512; PRAGMA auto_vacuum = NONE;"
            "PRAGMA secure_delete = ON; PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;"
            "CREATE TABLE IF NOT EXISTS entries (path TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID"
        )
        return connection


def _moved_keyring(connection: sqlite3.Connection) -> str | None:
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'moved'").fetchone() is None:
        return None
    return str(connection.execute("SELECT keyring FROM moved").fetchone()[0])


def _unavailable(error: Exception) -> ServiceUnavailable:
    return ServiceUnavailable(f"The keyring is unavailable ({error}); retry later.")
