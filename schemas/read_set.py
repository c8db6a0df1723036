"""What the rules ask the store to load. Private to the server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from mnemolog.schemas.record import Record

RECENT_RECORDS = 40
LATEST_RECORDS = 40


@dataclass(slots=True)
class ReadSet:
    """The memories to load before deciding. Their origins and links are loaded with them."""

    ids: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)
    repeat_keys: set[str] = field(default_factory=set)
    # The latest RECENT_RECORDS of each of these conversation sessions; None stands for no session.
    sessions: set[str | None] = field(default_factory=set)
    # The subject's last LATEST_RECORDS by number, whatever their sessions.
    latest: bool = False
    # These memories' own histories.
    history_of: set[str] = field(default_factory=set)
    # All that was derived from these memories, directly or not, with the histories of both.
    descendants_of: set[str] = field(default_factory=set)
    # For some of those: all that the events behind their turns changed, as further roots.
    effects_of: set[str] = field(default_factory=set)
    # Likewise the later turns that may repeat their turns' words.
    echoes_of: set[str] = field(default_factory=set)
    # Each is given the memories that the above found, by id, and adds the keys that those lead to.
    later: list[Callable[[Mapping[str, Record], "ReadSet"], None]] = field(default_factory=list)
