"""What the rules ask the store to load. Private to the server."""

from dataclasses import dataclass, field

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
    # All that was drawn from these memories, directly or not, with the histories of both.
    descendants_of: set[str] = field(default_factory=set)
