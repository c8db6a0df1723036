"""What the processes of one service share in memory: tenants' rates, and the news of an erasure.

Nothing here takes a lock, so a process that is killed or paused holds up no other. Each value is one
machine word. Two processes that spend in the same microsecond may be counted once.
"""

import hashlib
import mmap
import time
from pathlib import Path

BURST_SECONDS = 10
_BUCKETS, _TRIED = 16_384, 8
# The news, then for each bucket its name's hash, its rate, and the time when it is full again.
SIZE = 8 * (1 + 3 * _BUCKETS)


class Shared:
    """Times are by `time.monotonic`, which all processes of a host agree on."""

    def __init__(self, file: Path | None = None) -> None:
        """`file` starts as `SIZE` zeros. Without one, nothing is shared."""
        if file is None:
            memory = mmap.mmap(-1, SIZE)
        else:
            with file.open("r+b") as opened:
                memory = mmap.mmap(opened.fileno(), SIZE)
        whole, real = memoryview(memory).cast("q"), memoryview(memory).cast("d")
        self._news, self._names = whole[:1], whole[1::3]
        self._rates, self._full_at = real[2::3], real[3::3]

    @property
    def last_erasure(self) -> int:
        """Changes with each `announce_erasure`."""
        return self._news[0]

    def announce_erasure(self) -> None:
        self._news[0] = time.monotonic_ns()

    def set_rate(self, name: str, rate: float) -> None:
        """A new rate starts with a full bucket."""
        at = self._bucket(name, rate)
        if self._rates[at] != rate:
            self._rates[at], self._full_at[at] = rate, 0.0

    def take(self, name: str, amount: int, usual_rate: float, now: float) -> tuple[float, float]:
        """Spends from a token bucket. Gives its rate, and 0 or else the seconds until `amount` is granted.

        A full bucket grants any amount.
        """
        at = self._bucket(name, usual_rate)
        rate, owed = self._rates[at], max(self._full_at[at] - now, 0.0)
        if (wait := owed + min(amount / rate, BURST_SECONDS) - BURST_SECONDS) > 0:
            return rate, wait
        self._full_at[at] = now + owed + amount / rate
        return rate, 0.0

    def _bucket(self, name: str, first_rate: float) -> int:
        """A new name takes the place of the one nearby that has been full for longest."""
        hashed = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())
        first = hashed % (_BUCKETS - _TRIED)
        places = range(first, first + _TRIED)
        for at in places:
            if self._names[at] == hashed:
                return at
        at = min(places, key=lambda at: (self._names[at] != 0, self._full_at[at]))
        # The name last, so that no other process finds a rate of 0.
        self._rates[at], self._full_at[at] = first_rate, 0.0
        self._names[at] = hashed
        return at
