"""What the clients did, and what the stores held afterwards."""

import math
import time
from dataclasses import dataclass, field


@dataclass(slots=True)
class Call:
    """`done` took effect or was acknowledged, `failed` certainly did not, and `unknown` may have."""

    kind: str  # write, swap, read or erase
    user: str
    key: str | None = None
    value: str | None = None  # unique to a write; for a read, what it saw
    expected: int | None = None
    version: int | None = None  # from a decided outcome, or a read
    result: str = "unknown"
    start: float = field(default_factory=time.monotonic)
    end: float = math.inf

    def finish(self, result, version=None):
        self.result, self.version, self.end = result, version, time.monotonic()


@dataclass(slots=True)
class Stored:
    """One keyed memory at the end."""

    versions: list[tuple[int, str]]
    reinforcements: int = 0


@dataclass(slots=True)
class Ending:
    memories: dict[tuple[str, str], Stored] = field(default_factory=dict)  # by user and key
    remnants: dict[str, int] = field(default_factory=dict)  # rows of each erased user, in any store
    unpurged: list[str] = field(default_factory=list)
    diverged: list[str] = field(default_factory=list)  # users whose rows in Milvus differ from Postgres's
    damage: list[str] = field(default_factory=list)  # in the log's chains
    dead_letters: list[str] = field(default_factory=list)  # other than the poison that was sent
