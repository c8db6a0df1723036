"""What the clients did, and what the stores held afterwards."""

import math
import time
from dataclasses import dataclass, field


@dataclass(slots=True)
class Call:
    """`done` took effect or was acknowledged, `failed` certainly did not, and `unknown` may have."""

    kind: str  # write, swap, say, read or erase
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
class Said:
    """How often one turn was stored, and how often the reader's finding in it."""

    turns: int = 0
    findings: int = 0


@dataclass(slots=True)
class Erased:
    subject: str
    erasure: str
    secrets: dict[str, list[bytes]]  # by what they are


@dataclass(slots=True)
class Ending:
    memories: dict[tuple[str, str], Stored] = field(default_factory=dict)  # by user and key
    said: dict[tuple[str, str], Said] = field(default_factory=dict)  # by user and event id
    remnants: dict[str, int] = field(default_factory=dict)  # rows of each erased user, in any store
    # What needs no history to be wrong, as its kind and its place: a store that differs from Postgres, the
    # bytes of an erased user, or an untrue status during a fault.
    seen: list[tuple[str, object]] = field(default_factory=list)
