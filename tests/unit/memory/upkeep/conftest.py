"""One subject's memories, decided by the real rules, with a clock that a test sets."""

import os
from datetime import UTC, datetime, timedelta

import orjson
import pytest

from mnemolog.memory.commands import parse_command
from mnemolog.memory.decide import decide
from mnemolog.memory.state import State
from mnemolog.perception.perceive import perceive
from mnemolog.schemas.access import Credential
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import Change
from mnemolog.sinks.keyring.credentials import system_credential


class World:
    def __init__(self):
        self.state, self.policy, self.now = State(), Policy(), datetime(2026, 3, 1, 9, tzinfo=UTC)
        self._seq = 0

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
        context = self._occasion(writer)
        event = Event(user_id="u", text=text, **{"session_id": "s"} | fields)
        return self._apply(decide(self.state, perceive(event, context), context)).main

    def do(self, command):
        """By way of its wire form, as ingest gets it."""
        command = parse_command(orjson.loads(command.encode()))
        return self._apply(command.decide(self.state, self._occasion(system_credential("t"))))

    def _occasion(self, writer):
        return EventContext(writer, self.policy, self.now, self.now, os.urandom(16))

    def _apply(self, decision):
        for change in decision.changes:
            self._seq += 1
            self.state.evolve(Change(change.action, change.record, self._seq))
        return decision


@pytest.fixture
def world():
    return World()
