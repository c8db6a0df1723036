"""The interpreter's settings for a process that serves: a worker, or the service."""

import gc
import sys


def tune_for_serving() -> None:
    """Called once start-up is over."""
    # What start-up made lives for good. Walking it again and again would stall a request or a batch.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    # A live call changes threads dozens of times, and each time waits this long for a busy one.
    sys.setswitchinterval(0.0005)
