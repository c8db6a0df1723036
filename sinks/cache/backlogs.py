"""The last minutes' samples of the backlog, in a ring that all service processes share. Counts only."""

import orjson

from mnemolog.schemas.activity import KEPT_SECONDS, STEP_SECONDS, Backlog
from mnemolog.sinks.cache.turns import TurnCache, reaching

_OWNER = "deployment"


def claim(cache: TurnCache, time: int) -> bool:
    """True for the first process that asks to take the sample of this time."""
    with reaching():
        before = cache.client.set(cache.key(_OWNER, "sampled"), time, ex=KEPT_SECONDS, get=True)
    return bool(before != b"%d" % time)


def save(cache: TurnCache, time: int, backlog: Backlog) -> None:
    key, place = cache.key(_OWNER, "backlogs"), time % KEPT_SECONDS // STEP_SECONDS
    with reaching():
        cache.client.hset(key, place, orjson.dumps([time, backlog.model_dump()]))
        cache.client.expire(key, KEPT_SECONDS)


def read(cache: TurnCache) -> dict[int, Backlog]:
    """By time, in seconds since 1970."""
    with reaching():
        found = cache.client.hvals(cache.key(_OWNER, "backlogs"))
    return {time: Backlog.model_validate(fields) for time, fields in map(orjson.loads, found)}
