"""One subject's memories, decided by the real rules, with a clock that a test sets."""

from datetime import UTC, datetime, timedelta

import msgspec
import orjson
import pytest

from mnemolog.memory.commands import parse_command
from mnemolog.memory.commands.delete import DeleteMemory
from mnemolog.memory.commands.patch import PatchMemory
from mnemolog.memory.decide import decide
from mnemolog.memory.state import State
from mnemolog.perception.perceive import perceive
from mnemolog.schemas.access import Credential
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import Change
from mnemolog.schemas.writes import Patch
from mnemolog.sinks.keyring.credentials import system_credential


class World:
    def __init__(self):
        self.state, self.policy, self.now = State(), Policy(), datetime(2026, 3, 1, 9, tzinfo=UTC)
        self.changes, self._seq, self._position = {}, 0, 0

    def __getitem__(self, record):
        return self.state.by_id(record.id)

    def set(self, **policy):
        self.policy = Policy.model_validate(policy)

    def wait(self, **period):
        self.now += timedelta(**period)

    def say(self, text=None, agent="bot", **fields):
        """The main memory of the event."""
        self.wait(seconds=1)
        writer = Credential(
            id="k", tenant="t", agent=agent, role="admin", trust="verified", created_at=self.now
        )
        context = self._context(writer)
        event = Event(user_id="u", text=text, **{"session_id": "s"} | fields)
        return self.apply(decide(self.state, perceive(event, context), context)).main

    def do(self, command):
        """By way of its wire form, as ingest gets it."""
        command = parse_command(orjson.loads(command.encode()))
        return self.apply(command.decide(self.state, self._context(system_credential("t"))))

    def delete(self, record):
        return self.do(DeleteMemory(memory_id=record.id))

    def patch(self, record, **fields):
        self.wait(seconds=1)
        return self.do(PatchMemory(memory_id=record.id, patch=Patch(**fields)))

    def active(self):
        return [record for record in self.state.records() if record.status_at(self.now) == "active"]

    def facts(self):
        return {record.key: record.value for record in self.active() if record.fact and record.key}

    def turns(self):
        return [record.text for record in self.active() if record.key is None]

    def fact(self, key):
        return self.state.by_key("user", key)

    def log(self):
        """All that the log still holds, in lower case."""
        return msgspec.json.encode(list(self.changes.values())).decode().casefold()

    def _context(self, writer):
        return EventContext(writer, self.policy, self.now, self.now, self._position.to_bytes(16), "u")

    def apply(self, decision):
        self._position += 1
        for change in decision.changes:
            self._seq += 1
            self.changes[self._seq] = Change(change.action, change.record, self._seq, self._position)
            self.state.evolve(self.changes[self._seq])
        for change in decision.redacts:
            del self.changes[change.seq]
        if decision.redacts:
            latest = {c.record.id: c.record for c in self.changes.values() if c.action != "backfilled"}
            self.state = State(latest.values(), history=self.changes.values())
        return decision


@pytest.fixture
def world():
    return World()
