"""A subject's secret rotation of vectors. It keeps the angles between that subject's vectors.

It masks and does not encrypt: enough known pairs of text and masked vector reveal it.
"""

import hashlib
import threading
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mnemolog.schemas.sealing import Subject

# Stored vectors depend on every constant and step below. A change needs a new version.
VERSION = 1
_ROUNDS = 3
_LARGEST_BLOCK = 64
_MOST_KEPT = 256  # each takes 14 kB, and a fraction of a millisecond to make

# Weak, so that nothing derived from a key outlives the keyring's copy of it.
_masks: WeakKeyDictionary[Subject, dict[int, "Mask"]] = WeakKeyDictionary()
_keeping = threading.Lock()


class Mask:
    """Each round permutes the coordinates, flips signs, and mixes each block by a Hadamard matrix."""

    def __init__(self, seed: bytes, width: int) -> None:
        stream = hashlib.shake_256(seed).digest(_ROUNDS * width * 8)
        draws = np.frombuffer(stream, "<u8").reshape(_ROUNDS, width)
        self._orders = np.argsort(draws >> 1, axis=1, kind="stable")
        self._signs = np.where(draws & 1, np.float32(-1), np.float32(1))
        # As many of the largest blocks as fit, then ever smaller ones: 100 is 64 + 32 + 4.
        self._runs: list[tuple[slice, int, int]] = []
        start, size = 0, _LARGEST_BLOCK
        while start < width:
            if blocks := (width - start) // size:
                self._runs.append((slice(start, start + blocks * size), blocks, size))
            start, size = start + blocks * size, size // 2

    def apply(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        count = len(vectors)
        for order, signs in zip(self._orders, self._signs, strict=True):
            vectors = vectors.take(order, axis=1) * signs
            for run, blocks, size in self._runs:
                mixed = vectors[:, run].reshape(count, blocks, size) @ _hadamard(size)
                vectors[:, run] = mixed.reshape(count, blocks * size)
        return vectors


def mask(subject: Subject, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turns each row of `vectors`, which is left as it was."""
    width = vectors.shape[1]
    with _keeping:
        if subject not in _masks and len(_masks) >= _MOST_KEPT:
            _masks.clear()
        by_width = _masks.setdefault(subject, {})
    if width not in by_width:
        by_width[width] = Mask(subject.derive(f"mask/{VERSION}/{width}"), width)
    return by_width[width].apply(vectors)


@cache
def _hadamard(size: int) -> NDArray[np.float32]:
    matrix = np.ones((1, 1))
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return np.asarray(matrix / size**0.5, np.float32)
