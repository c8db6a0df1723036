"""The pinned servers: every conda package and jar, with its hash. `relock` writes the file."""

import asyncio
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

DATA = Path(__file__).parent / "data"
LOCK_FILE = DATA / "lock.json"
SPECS = ("postgresql 18.*", "valkey-server 9.*", "openjdk 21.*", "maven 3.9.*")


class Pinned(BaseModel):
    """A file, by its path in a conda channel or a Maven repository."""

    path: str
    size: int
    sha256: str

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]


class Lock(BaseModel):
    conda: dict[str, list[Pinned]]
    jars: dict[str, list[Pinned]]


def read_lock() -> Lock:
    return Lock.model_validate_json(LOCK_FILE.read_bytes())


def digest(files: Sequence[Pinned]) -> str:
    return hashlib.sha256("".join(each.sha256 for each in files).encode()).hexdigest()[:12]


def conda_channel(mirror: str | None) -> str:
    from rattler import Channel

    return mirror or str(Channel("conda-forge").base_url).rstrip("/")


def solve_conda(
    channel: str, platform: Any, system: Sequence[Any], specs: Sequence[str] = SPECS
) -> list[Pinned]:
    """The newest packages that meet `specs` on a system with these virtual packages."""
    from rattler import solve

    records = asyncio.run(solve([channel], specs, platforms=[platform, "noarch"], virtual_packages=system))
    pinned = [
        Pinned(path=f"{each.subdir}/{each.file_name}", size=each.size or 0, sha256=(each.sha256 or b"").hex())
        for each in records
    ]
    return sorted(pinned, key=lambda each: each.file_name)
