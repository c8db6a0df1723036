"""What the index is given, and what a search can ask for."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

# A keyed hash of a session, an intent or an entity. A row and a filter must give it in the same form.
Tag = int | str | bytes


@dataclass(frozen=True, kw_only=True, eq=False)
class VectorRow:
    number: int
    version: int
    seq: int
    status: str
    kind: str
    audience: Collection[str]
    agent: str
    time: datetime
    expires_at: datetime | None = None
    vector: NDArray[np.float32]  # as the embedder gave it
    tags: Collection[Tag] = ()


@dataclass(frozen=True, kw_only=True)
class VectorFilter:
    """A row must pass every field. None lets all rows pass; an empty choice lets none."""

    audiences: Collection[str] | None  # it has no default, so that no caller forgets it
    statuses: Collection[str] | None = None
    kinds: Collection[str] | None = None
    agents: Collection[str] | None = None
    since: datetime | None = None  # inside the range
    until: datetime | None = None  # outside the range
    alive_at: datetime | None = None  # not expired at this moment
    tags: Collection[Tag] = ()  # all of them
    any_tags: Collection[Collection[Tag]] = ()  # one from each group
    numbers: Collection[int] | None = None
