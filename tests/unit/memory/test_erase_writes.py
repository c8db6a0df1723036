"""Narrower deletions over histories that the real rules made."""

import hashlib
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from mnemolog.memory.commands.delete import delete_memory
from mnemolog.memory.commands.erase_writes import ErasedWrites, WriteErasure
from mnemolog.memory.decide import decide
from mnemolog.memory.state import State
from mnemolog.perception.perceive import perceive
from mnemolog.schemas.access import Credential
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import Change

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


class Log:
    """One user's changes, as Postgres keeps them."""

    def __init__(self):
        self.changes, self.made_by, self.seq, self.now = {}, {}, 0, START

    def histories(self):
        found = defaultdict(list)
        for change in self.changes.values():
            found[change.record.id].append(change)
        return found

    def records(self):
        return {c.record.id: c.record for c in self.changes.values() if c.action != "backfilled"}

    def live(self):
        return [record for record in self.records().values() if record.status != "deleted"]

    def state(self):
        records = self.records().values()
        return State(records, max((r.number for r in records), default=0), self.changes.values())

    def apply(self, decision, writer=None):
        for change in decision.changes:
            self.seq += 1
            self.changes[self.seq], self.made_by[self.seq] = (
                Change(change.action, change.record, self.seq),
                writer,
            )
        for change in decision.redacts:
            del self.changes[change.seq]
        return decision

    def say(self, writer, text=None, **fields):
        """Each writer is an agent with a session of its own name."""
        self.now += timedelta(minutes=1)
        id = f"e{self.now:%d%H%M}"
        event = Event(id=id, user_id="u", session_id=writer, text=text, **fields)
        key = Credential(id="k", tenant="t", agent=writer, role="writer", created_at=START)
        context = EventContext(key, Policy(), self.now, self.now, hashlib.sha256(id.encode()).digest())
        return self.apply(decide(self.state(), perceive(event, context), context), writer).main

    def writes(self, writer, field):
        versions = {id: record.version for id, record in self.records().items()}
        written = {seq for seq, by in self.made_by.items() if by == writer}
        return ErasedWrites(lambda record: getattr(record, field) == writer, versions, written)

    def forget(self, writer, field="session_id", page=1_000, writes=None):
        writes = writes or self.writes(writer, field)
        for _ in range(3):
            found = [history for history in self.histories().values() if writes.covered(history)]
            ids = [history[0].record.id for history in sorted(found, key=lambda each: each[0].record.number)]
            if not ids:
                return
            for at in range(0, len(ids), page):
                erasure = WriteErasure(self.state(), Policy(), self.now, writes)
                erasure.erase(ids[at : at + page])
                self.apply(erasure.decision(None, "forget"))
        raise AssertionError("it does not come to an end")

    def text(self):
        kept = [change for change in self.changes.values() if change.action != "deleted"]
        return msgspec.json.encode(kept).decode().casefold()


def test_a_fact_goes_with_its_turn_unless_another_holds_it_up():
    log = Log()
    first = log.say("a", "I am allergic to peanuts", metadata={"from": "kiosk"})
    second = log.say("b", "By the way, I am allergic to peanuts and it is serious")
    log.apply(delete_memory(first, log.state(), Policy(), log.now, undo=False))
    [fact] = [record for record in log.live() if record.key]
    assert (fact.session_id, fact.origins, fact.sources) == ("b", (second.id,), (second.event_id,))
    assert "kiosk" not in log.text()
    log.apply(delete_memory(log.records()[second.id], log.state(), Policy(), log.now, undo=False))
    assert (log.live(), "peanuts" in log.text()) == ([], False)


@pytest.mark.parametrize("field", ["session_id", "agent_id"])
def test_a_replaced_value_does_not_become_true_again(field):
    log = Log()
    log.say("a", key="plan", value="basic")
    log.say("b", key="plan", value="platinum")
    log.say("a", key="pet", value="cat")
    log.say("b", key="pet", retract=True)
    log.forget("b", field)
    assert [(r.value, r.status, r.version) for r in log.live()] == [
        ("basic", "superseded", 2),
        ("cat", "superseded", 2),
    ]
    assert "platinum" not in log.text() and '"b"' not in log.text()


def test_an_older_or_late_value_goes_and_the_current_one_stays():
    log = Log()
    log.say("b", key="heat", value=1234)
    log.say("a", key="heat", value=20)
    log.say("b", key="heat", value=5678, time=START - timedelta(days=1))
    log.forget("b")
    [heat] = [record for record in log.live() if record.key]
    assert (heat.value, heat.status, heat.version, heat.readings) == (20, "active", 3, None)


def test_what_is_written_after_the_deletion_began_stays():
    log = Log()
    log.say("b", key="plan", value="old")
    writes = log.writes("b", "session_id")
    log.say("b", key="plan", value="new")
    log.say("b", "A new turn about bees")
    log.forget("b", writes=writes)
    assert [record.text for record in log.live()] == ["plan: new", "A new turn about bees"]
    assert "plan: old" not in log.text()


SAYINGS = [
    "I live in {}",
    "Actually I moved to {}",
    "I work at {}",
    "My dog is called {}",
    "I am allergic to {}",
    "I am no longer allergic to {}",
    "I no longer live in {}",
    "No, I meant {}",
    "We walked round {} for an hour",
    "Let's go with {}",
    "我住在{}",
]


@pytest.mark.parametrize("seed", range(60))
def test_nothing_of_theirs_stays_and_no_turn_of_anothers_goes(seed):
    chance, log = random.Random(seed), Log()
    words = {
        writer: [f"{writer.title()}{end}" for end in ("ton", "ia")] for writer in ("amber", "birch", "cedar")
    }
    for _ in range(chance.randint(5, 40)):
        writer = chance.choice(list(words))
        word = chance.choice([*words[writer], "Commonville"])
        fields = {"metadata": {"by": writer}} if chance.random() < 0.5 else {}
        if chance.random() < 0.15:
            fields["time"] = START - timedelta(days=chance.randint(1, 9))
        if chance.random() < 0.7:
            log.say(writer, chance.choice(SAYINGS).format(word), **fields)
        else:
            log.say(
                writer,
                key=chance.choice("xy"),
                **fields,
                **chance.choice([{"value": word}] * 3 + [{"retract": True}]),
            )
    others = [r for r in log.live() if r.agent_id != "birch" and not r.origins and r.key is None]
    active = {record.id for record in log.live() if record.status == "active"}

    log.forget("birch", chance.choice(["session_id", "agent_id"]), page=chance.choice([1, 3, 1_000]))

    assert "birch" not in log.text()
    now = log.records()
    assert [now[record.id] for record in others] == others
    assert {record.id for record in log.live() if record.status == "active"} <= active
    assert all(now[id].status != "deleted" for record in log.live() for id in record.origins)
