"""A copy of the erasure ledger off the host, so that a keyring restored from a backup can be made current.

It holds no subject's key and no user id. API keys' records go along, so that a restore revives none.
So does the end of the events topic, by which a restore knows what it lacks.
"""

import hmac
import logging
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orjson

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import Item, Result, Store, Value

_NEVER_CHANGED = ("ledger", "erased", "listed")
FOLDERS = (*_NEVER_CHANGED, "tombstones", "results", "sinks", "credentials", "marks")
LISTED = "mirrors/"

logger = logging.getLogger(__name__)


def is_mirrored(path: str) -> bool:
    return path.partition("/")[0] in FOLDERS


def write_whole(file: Path, content: bytes) -> None:
    """For the owner alone, and whole or not at all, even in a power cut."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=file.parent, prefix=".")
    with os.fdopen(descriptor, "wb") as written:
        written.write(content)
        written.flush()
        os.fsync(descriptor)
    Path(temporary).replace(file)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class Mirror:
    """One file an entry, so that several hosts can write. Each is authenticated by the keyring's secret."""

    def __init__(self, folder: Path, root: Root) -> None:
        self._parent, self._root = folder, root

    @property
    def folder(self) -> Path:
        return self._parent / self._root.id

    @property
    def is_there(self) -> bool:
        return os.access(self.folder, os.X_OK)

    def write(self, path: str, value: Value) -> None:
        write_whole(self._file(path), self._content(path, value))

    def remove(self, path: str) -> None:
        self._file(path).unlink(missing_ok=True)

    def catch_up(self, store: Store) -> int:
        """Copies what an outage of the folder left out. Gives the number of entries."""
        copied = 0
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            present = set(self.folder.iterdir())
            for folder in FOLDERS:
                for path in (f"{folder}/{name}" for name in store.names(folder)):
                    file = self._file(path)
                    if (file in present and folder in _NEVER_CHANGED) or (value := store.get(path)) is None:
                        continue
                    if file not in present or file.read_bytes() != self._content(path, value):
                        self.write(path, value)
                        copied += 1
        except OSError as error:
            raise ServiceUnavailable(f"The ledger's mirror cannot be written: {error}") from None
        return copied

    def read(self) -> dict[str, Value]:
        if not self.folder.is_dir():
            raise SetupRequired(f"{self._parent} holds no ledger of this keyring: it has no {self._root.id}.")
        entries = {}
        for file in self.folder.glob("[0-9a-f]*.json"):
            try:
                content = file.read_bytes()
                entry = orjson.loads(content)
                whole = hmac.compare_digest(content, self._content(entry["path"], entry["value"]))
            except (OSError, ValueError, KeyError, TypeError):
                whole = False
            if not whole:
                raise SetupRequired(f"{file} is damaged, and may be an erasure. Get a whole copy of it.")
            entries[entry["path"]] = entry["value"]
        return entries

    def _file(self, path: str) -> Path:
        return self.folder / f"{self._root.hash('mirror', path)}.json"

    def _content(self, path: str, value: Value) -> bytes:
        tag = self._root.hash("mirror", path, orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode())
        return orjson.dumps({"path": path, "value": value, "tag": tag}, option=orjson.OPT_SORT_KEYS)


class Mirrored:
    """A store that copies the ledger's entries as they are written. An outage of a mirror fails none.

    The mirrors are `folder`, and those beside the keyring's backups. The store itself lists the latter, so
    that processes which are already running follow.
    """

    def __init__(self, store: Store, folder: Path | None) -> None:
        self.inner = store
        self._root, self._folder = Root(store), folder

    def mirrors(self) -> list[Mirror]:
        """A listed one that is missing is left out: its disk may be unmounted, or another host's."""
        listed = [mirror for mirror in self.listed_mirrors().values() if mirror.is_there]
        return [Mirror(self._folder, self._root), *listed] if self._folder else listed

    def listed_mirrors(self) -> dict[str, Mirror]:
        """By their paths in the store."""
        entries = {LISTED + name: self.inner.get(LISTED + name) for name in self.inner.names("mirrors")}
        return {path: Mirror(Path(each["folder"]), self._root) for path, each in entries.items() if each}

    def add_mirror(self, folder: Path, forget_after: timedelta) -> None:
        """It also forgets those that are missing, once their backups would have expired."""
        now, folder = datetime.now(UTC), folder.resolve()
        Mirror(folder, self._root).folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry = {"folder": str(folder), "time": now.isoformat()}
        self.inner.put(LISTED + self._root.hash("mirrors", str(folder)), entry)
        for path, mirror in self.listed_mirrors().items():
            added = datetime.fromisoformat((self.inner.get(path) or entry)["time"])
            if now - added > forget_after and not mirror.is_there:
                self.inner.delete(path)

    def catch_up(self) -> int:
        """Copies what outages left out, and gives the number of entries."""
        copied, outage = 0, None
        for mirror in self.mirrors():
            try:
                copied += mirror.catch_up(self.inner)
            except ServiceUnavailable as error:
                outage = error
        if outage:
            raise outage
        return copied

    def get(self, path: str) -> Value | None:
        return self.inner.get(path)

    def put(self, path: str, value: Value) -> None:
        self.inner.put(path, value)
        self._copy(path)

    def create(self, path: str, value: Value) -> Value:
        stored = self.inner.create(path, value)
        self._copy(path)
        return stored

    def delete(self, path: str) -> None:
        self.inner.delete(path)
        self._copy(path)

    def discard(self, path: str, value: Value) -> None:
        self.inner.discard(path, value)
        self._copy(path)

    def names(self, folder: str) -> list[str]:
        return self.inner.names(folder)

    def paths(self) -> list[str]:
        return self.inner.paths()

    def batch(self) -> AbstractContextManager[None]:
        return self.inner.batch()

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return self.inner.each(work, items)

    def close(self) -> None:
        self.inner.close()

    def _copy(self, path: str) -> None:
        for mirror in self.mirrors() if is_mirrored(path) else ():
            value = self.inner.get(path)
            try:
                if value is None:
                    mirror.remove(path)
                else:
                    mirror.write(path, value)
            except OSError as error:
                logger.error("The ledger's mirror is behind, until it can be written again: %s", error)
