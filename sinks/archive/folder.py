"""The archive as a folder: ROOT/ab/SUBJECT/MEMORY."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from mnemolog.schemas.errors import ServiceUnavailable

_UNFINISHED = ".part"


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, subject_id: str, objects: Mapping[str, bytes]) -> None:
        with self._folder(subject_id) as folder:
            self._root.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(0o700, parents=True, exist_ok=True)
            for name, content in objects.items():
                unfinished = folder / (name + _UNFINISHED)
                unfinished.write_bytes(content)
                _sync(unfinished)
                unfinished.replace(folder / name)
            for made in (folder, folder.parent, self._root):
                _sync(made)

    def get(self, subject_id: str, name: str) -> bytes | None:
        with self._folder(subject_id) as folder, suppress(FileNotFoundError):
            return (folder / name).read_bytes()
        return None

    def names(self, subject_id: str) -> list[str]:
        """With those that a crash left unfinished, so that a deletion reaches them."""
        with self._folder(subject_id) as folder, suppress(FileNotFoundError):
            return list({path.name.removesuffix(_UNFINISHED) for path in folder.iterdir()})
        return []

    def delete(self, subject_id: str, names: Collection[str] | None) -> None:
        with self._folder(subject_id) as folder, suppress(FileNotFoundError):
            if names is None:
                shutil.rmtree(folder)
            for name in names or ():
                (folder / name).unlink(missing_ok=True)
                (folder / (name + _UNFINISHED)).unlink(missing_ok=True)
            _sync(folder.parent if names is None else folder)

    @contextmanager
    def _folder(self, subject_id: str) -> Iterator[Path]:
        try:
            yield self._root / subject_id[:2] / subject_id
        except OSError as error:
            raise ServiceUnavailable(f"The archive in {self._root} failed: {error.strerror}.") from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
