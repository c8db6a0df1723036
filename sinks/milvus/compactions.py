"""When a Milvus server is told to rewrite its files without the deleted rows.

Left alone, it rewrites a segment only once much of it is deleted. Told to, it rewrites every segment
of the collection, which is too much for each erasure. So it is told when the UTC day changes.
"""

import time
from collections.abc import Callable

_DAY_SECONDS = 86_400
# A delete reaches the segments some minutes later, so the first compaction may miss it.
_ROUNDS = 2


class Compactions:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._day = clock() // _DAY_SECONDS
        self._rounds_left = _ROUNDS  # an earlier process may have deleted rows

    def note_delete(self) -> None:
        self._rounds_left = _ROUNDS

    def run_if_due(self, compact: Callable[[], None]) -> None:
        """If `compact` raises, it stays due."""
        day = self._clock() // _DAY_SECONDS
        if day > self._day and self._rounds_left:
            compact()
            self._rounds_left -= 1
        self._day = day
