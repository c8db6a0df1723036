"""One subject's vectors in this process."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mnemolog.recall.cache.table import Mask, Places, Scores


@dataclass(frozen=True, slots=True)
class CachedVectors:
    """By the seq of their memory's row. A change gives a new seq, so none goes stale.

    A successor appends to the same buffer, beyond what this one reads. So only the latest may be changed.
    """

    space: int
    seqs: NDArray[np.int64]  # ascending
    _slots: Places  # of each of `seqs`
    _buffer: Scores
    _used: int

    @classmethod
    def empty(cls, space: int, width: int) -> "CachedVectors":
        return cls(space, np.zeros(0, np.int64), np.zeros(0, np.intp), np.zeros((0, width), np.float32), 0)

    @property
    def matrix(self) -> Scores:
        return self._buffer[: self._used]

    def slots(self, seqs: NDArray[np.int64]) -> Places:
        """The row of `matrix` for each, or -1."""
        if not len(self.seqs):
            return np.full(len(seqs), -1)
        places = np.searchsorted(self.seqs, seqs) % len(self.seqs)
        return np.where(self.seqs[places] == seqs, self._slots[places], -1)

    def changed(self, kept: Mask, added: dict[int, Scores], expected: int) -> "CachedVectors":
        """`expected` is how many it may come to hold. Room that is never written takes no memory."""
        fresh = np.fromiter(added, np.int64)
        kept = kept & ~np.isin(self.seqs, fresh)
        slots, buffer, used = self._slots[kept], self._buffer, self._used
        if used + len(added) > len(buffer):
            size = max(expected, len(slots) + len(added))
            buffer = np.empty((size + size // 8 + 16, buffer.shape[1]), np.float32)
            used = len(slots)
            buffer[:used] = self._buffer[slots]
            slots = np.arange(used)
        end = used + len(added)
        buffer[used:end] = list(added.values())
        seqs, slots = np.concatenate([self.seqs[kept], fresh]), np.concatenate([slots, np.arange(used, end)])
        order = np.argsort(seqs, kind="stable")
        return CachedVectors(self.space, seqs[order], slots[order], buffer, end)
