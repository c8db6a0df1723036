"""Looks for thousands of secrets in gigabytes, in one pass."""

from collections import defaultdict

import numpy as np

_WORD, _BITS, _CHUNK = 8, 24, 1 << 20
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Needles:
    """Wherever a needle of 15 bytes lies, it covers a whole aligned word. So only those are looked up."""

    def __init__(self, names):
        """`names` has a name for each needle."""
        self._names, self._by_word = names, defaultdict(list)
        for needle in names:
            assert len(needle) >= 2 * _WORD - 1
            for shift in range(_WORD):
                self._by_word[int.from_bytes(needle[shift : shift + _WORD], "little")].append((needle, shift))
        self._slots = np.zeros(1 << _BITS, bool)
        self._slots[_slot(np.array(list(self._by_word), np.uint64))] = True

    def find(self, content):
        """The names of those that `content` has."""
        words, found = np.frombuffer(content, "<u8", len(content) // _WORD), set()
        for first in range(0, len(words), _CHUNK):
            chunk = words[first : first + _CHUNK]
            places = np.flatnonzero(self._slots[_slot(chunk)])
            for at, word in zip(places.tolist(), chunk[places].tolist(), strict=True):
                for needle, shift in self._by_word.get(word, ()):
                    if content.startswith(needle, max((first + at) * _WORD - shift, 0)):
                        found.add(self._names[needle])
        return found


def _slot(words):
    return (words * _SPREAD) >> np.uint64(64 - _BITS)
