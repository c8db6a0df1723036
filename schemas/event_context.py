"""Who sent an event, when, and under which policy. Private to the server."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from mnemolog.schemas.access import Credential
from mnemolog.schemas.policy import Policy


@dataclass(frozen=True, slots=True)
class EventContext:
    """The circumstances of one event."""

    writer: Credential
    policy: Policy
    now: datetime
    emitted_at: datetime
    seed: bytes  # unique to the subject and the event
    user_id: str | None = None  # the subject's

    def memory_id(self, ordinal: int) -> str:
        """The id of the event's `ordinal`-th new memory."""
        return hashlib.blake2b(self.seed + ordinal.to_bytes(4), digest_size=16).hexdigest()
