"""Runs a batch one stage at a time: the first stage of every event, then the second, and so on.

The work on one event runs through more automata, patterns and code than a core's caches hold, and those of
one stage fit. So the work is written for one event, as a generator that yields between its stages.
"""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

Result = TypeVar("Result")
Staged = Generator[None, None, Result]

_WORKS_BETWEEN_PAUSES = 16


def in_stages(works: Iterable[Staged[Result]], pause: Callable[[], None] = lambda: None) -> list[Result]:
    """Their results, in order. They must not depend on each other. `pause` is called every few steps."""
    running, results = list(enumerate(works)), {}
    while running:
        unfinished = []
        for count, (place, work) in enumerate(running):
            if not count % _WORKS_BETWEEN_PAUSES:
                pause()
            try:
                next(work)
            except StopIteration as end:
                results[place] = end.value
            else:
                unfinished.append((place, work))
        running = unfinished
    return [results[place] for place in range(len(results))]


def alone(work: Staged[Result]) -> Result:
    return in_stages([work])[0]
