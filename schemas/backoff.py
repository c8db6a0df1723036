"""How long to wait before trying again. Every retry in mnemolog uses this."""

import random


def backoff(failures: int, first: float = 0.1, most: float = 2.0) -> float:
    """Doubles with each failure; the jitter keeps many clients from retrying at once."""
    return min(first * 2.0 ** min(failures - 1, 20), most) * random.uniform(0.5, 1.0)
