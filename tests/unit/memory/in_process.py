"""One user's memories, decided by the real rules with no store behind them."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mnemolog.memory.decide import decide
from mnemolog.memory.state import State
from mnemolog.perception.perceive import perceive
from mnemolog.schemas.access import Credential
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy import Policy

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
WRITER = Credential(id="key", tenant="tenant", agent="agent", role="admin", created_at=START)

# Model-written, as material for property tests: each is a list of the fields of its turns.
DIALOGUES = [
    json.loads(line)
    for line in (Path(__file__).parent / "talk/dialogues.jsonl").read_text("utf-8").splitlines()
]


class Memories:
    def __init__(self, **perception):
        self.policy = Policy.model_validate({"perception": perception})
        self.state = State()
        self.now = START
        self.records = {}
        self.changes = []
        self._events = 0

    def prepare(self, text=None, **fields):
        """The next event, a minute after the last, and its context."""
        self._events += 1
        self.now += timedelta(minutes=1)
        event = Event(**{"id": f"e{self._events}", "user_id": "u", "text": text} | fields)
        seed = hashlib.sha256(event.id.encode()).digest()
        return event, EventContext(WRITER, self.policy, self.now, self.now, seed)

    def say(self, text=None, **fields):
        event, context = self.prepare(text, **fields)
        return self.apply(decide(self.state, perceive(event, context), context))

    def apply(self, decision):
        for change in decision.changes:
            self.state.evolve(change)
            self.changes.append(change)
            if change.action != "backfilled":
                self.records[change.record.id] = change.record
        return decision

    def active(self):
        return [record for record in self.records.values() if record.status_at(self.now) == "active"]
