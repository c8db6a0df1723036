"""Whether other processes need this machine's cores."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

import psutil

_LEAST_SECONDS = 0.1  # the kernel counts in hundredths


class CpuTimes(NamedTuple):
    at: float
    others: float  # the CPU seconds that all other processes have used


def _read() -> CpuTimes:
    used = psutil.cpu_times()
    return CpuTimes(time.monotonic(), used.user + used.nice + used.system - time.process_time())


class Crowding:
    def __init__(self, cores: int | None = None, read: Callable[[], CpuTimes] = _read) -> None:
        self._limit = max((cores or os.cpu_count() or 1) - 1, 0.6)
        self._read, self._last, self._crowded = read, read(), False

    def is_crowded(self) -> bool:
        """Since the last look, the others have left less than a core free."""
        now, last = self._read(), self._last
        if now.at - last.at >= _LEAST_SECONDS:
            self._last, self._crowded = now, (now.others - last.others) / (now.at - last.at) > self._limit
        return self._crowded
