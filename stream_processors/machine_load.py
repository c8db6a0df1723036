"""Whether other processes need this machine's cores, or the container's CPU quota."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from mnemolog.sinks.cores import cpu_quota

_LEAST_SECONDS = 0.1  # the kernel counts in hundredths


class CpuTimes(NamedTuple):
    at: float
    others: float  # the CPU seconds that all other processes have used


def _capacity() -> tuple[float, Callable[[], float]]:
    """The cores, and what reads the CPU seconds that all processes have used of them."""
    cores, quota = psutil.cpu_count() or 1, cpu_quota()
    if quota and quota.cores < cores:
        with suppress(OSError):  # version 1 of control groups may keep the count elsewhere
            quota.used_seconds()
            return quota.cores, quota.used_seconds
    return cores, lambda: (used := psutil.cpu_times()).user + used.nice + used.system


class Crowding:
    def __init__(self, cores: float | None = None, read: Callable[[], CpuTimes] | None = None) -> None:
        capacity, used = _capacity()
        read = read or (lambda: CpuTimes(time.monotonic(), used() - time.process_time()))
        self._limit = max((cores or capacity) - 1, 0.6)
        self._read, self._last, self._crowded = read, read(), False

    def is_crowded(self) -> bool:
        """Since the last look, the others have left less than a core free."""
        now, last = self._read(), self._last
        if now.at - last.at >= _LEAST_SECONDS:
            self._last, self._crowded = now, (now.others - last.others) / (now.at - last.at) > self._limit
        return self._crowded
