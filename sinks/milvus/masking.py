"""A subject's secret rotation of vectors. It keeps the angles between that subject's vectors.

It masks and does not encrypt: enough known pairs of text and masked vector reveal it.
"""

import hashlib
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mnemolog.schemas.sealing import Subject

# Stored vectors depend on every constant and step below. A change needs a new version.
VERSION = 1
_ROUNDS = 3
_LARGEST_BLOCK = 64

# Weak, so that nothing derived from a key outlives the keyring's hold on that key.
_masks: WeakKeyDictionary[Subject, dict[int, "Mask"]] = WeakKeyDictionary()


class Mask:
    """Each round permutes the coordinates, flips signs, and mixes each block by a Hadamard matrix."""

    def __init__(self, seed: bytes, width: int) -> None:
        stream = hashlib.shake_256(seed).digest(_ROUNDS * width * 8)
        draws = np.frombuffer(stream, "<u8").reshape(_ROUNDS, width)
        self._orders = np.argsort(draws >> 1, axis=1, kind="stable")
        self._signs = np.where(draws & 1, np.float32(-1), np.float32(1))
        self._block = min(_LARGEST_BLOCK, 1 << (width.bit_length() - 1))

    def apply(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        count, width = vectors.shape
        block, hadamard = self._block, _hadamard(self._block)
        whole = width - width % block
        for order, signs in zip(self._orders, self._signs, strict=True):
            vectors = vectors.take(order, axis=1) * signs
            blocks = vectors[:, :whole].reshape(count, whole // block, block)
            vectors[:, :whole] = (blocks @ hadamard).reshape(count, whole)
            if whole < width:  # one more block, which overlaps the last, takes in the remainder
                vectors[:, -block:] = vectors[:, -block:] @ hadamard
        return vectors


def mask(subject: Subject, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turns each row of `vectors`, which is left as it was."""
    width = vectors.shape[1]
    by_width = _masks.setdefault(subject, {})
    if width not in by_width:
        by_width[width] = Mask(subject.derive(f"mask/{VERSION}/{width}"), width)
    return by_width[width].apply(vectors)


@cache
def _hadamard(size: int) -> NDArray[np.float32]:
    matrix = np.ones((1, 1))
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return (matrix / size**0.5).astype(np.float32)
