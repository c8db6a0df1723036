"""The room on the disk under a home."""

import math
import shutil
from pathlib import Path

from mnemolog.schemas.status import Part

_FULL_BYTES = 20 * 10**6  # Postgres needs 16 MB at a time for its WAL.


def free_bytes(home: Path) -> float:
    return shutil.disk_usage(home).free if home.exists() else math.inf


def disk_health(home: Path) -> Part:
    full = free_bytes(home) < _FULL_BYTES
    return Part(
        healthy=not full, detail="The disk under the home is full. Free some space." if full else None
    )
