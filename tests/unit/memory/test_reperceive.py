"""`format-1-talk.json` holds the changes that the first release's rules made of a few conversations."""

import random
from collections import defaultdict
from pathlib import Path

import msgspec
import pytest

from mnemolog.memory.commands.patch import PatchMemory
from mnemolog.memory.commands.rollback import RollBack, Undo
from mnemolog.memory.reperceive import plan
from mnemolog.memory.state import Decision
from mnemolog.schemas.access import SYSTEM
from mnemolog.schemas.record import Authored, Change
from tests.unit.memory.in_process import DIALOGUES, Memories

RELEASED = msgspec.json.decode(
    Path(__file__).with_name("format-1-talk.json").read_bytes(), type=dict[str, list[list[Change]]]
)


class Logged(Memories):
    """It also keeps each memory's history, as the log does."""

    def __init__(self, case=None):
        super().__init__()
        self.histories, self.position = defaultdict(list), 0
        for changes in RELEASED.get(case, ()):
            self.prepare("-")
            self.apply(Decision("applied", tuple(changes)))

    def apply(self, decision, op="event", agent="agent"):
        self.position += 1
        first = len(self.changes) + 1
        changes = tuple(Change(c.action, c.record, seq) for seq, c in enumerate(decision.changes, first))
        gone = {past.seq for past in decision.redacts}
        for history in self.histories.values() if gone else ():
            history[:] = [one._replace(record=None) if one.seq in gone else one for one in history]
        for c in changes:
            entry = Authored(c.record, c.seq, c.action, self.position, self.now, agent, op, bool(gone))
            self.histories[c.record.id].append(entry)
        super().apply(Decision(decision.status, changes))
        return decision

    def run(self, command, agent="agent"):
        return self.apply(command.decide(self.state, self.prepare("-")[1]), command.op, agent)

    def plan(self):
        return plan(self.histories, "u", self.policy)

    def reperceived(self):
        for mend in self.plan():
            assert self.run(mend.command, SYSTEM).status == "applied"
        assert self.plan() == []
        return self

    def facts(self):
        return {one.key: one.value for one in self.active() if one.key}

    def turn(self, start):
        return next(one for one in self.records.values() if one.key is None and one.text.startswith(start))


@pytest.mark.parametrize(
    ("case", "facts"),
    [
        ("pasted", {"~user/home": "Leeds"}),
        ("invented", {"~user/employer": "Globex"}),
        ("missed", {"~user/phone": "512-555-0147"}),
        ("cut", {"~user/billing-address": "12 Park Row, Leeds LS1 5HD"}),
    ],
)
def test_facts_become_what_todays_rules_find(case, facts):
    talk = Logged(case)
    assert talk.facts() != facts
    assert talk.reperceived().facts() == facts


def test_a_turn_that_was_wrongly_hidden_comes_back():
    pasted, hidden = Logged("pasted"), Logged("hidden")
    assert (pasted.turn("I live").status, hidden.turn("I sud").kind) == ("superseded", "working")
    assert pasted.reperceived().turn("I live").status == "active"
    assert hidden.reperceived().turn("I sud").kind == "episodic"
    assert hidden.turn("I sud").expires_at is None


def test_a_false_link_goes():
    talk = Logged("linked")
    assert talk.turn("oh and").links
    assert talk.reperceived().turn("oh and").links == ()


def test_what_was_right_stays_as_it_is():
    assert Logged("right").plan() == []


def test_a_patched_fact_and_its_turns_stay():
    talk = Logged("pasted")
    talk.run(
        PatchMemory.model_validate(
            {"memory_id": talk.state.by_key("user", "~user/home").id, "patch": {"value": "Bath"}}
        )
    )
    assert talk.reperceived().facts() == {"~user/home": "Bath"}
    assert talk.turn("I live").status == "superseded"


def test_a_rollback_stays():
    talk = Logged("invented")
    fact = talk.state.by_key("user", "~user/employer")
    talk.run(
        RollBack(undos=(Undo(memory_id=fact.id, last_seq=talk.histories[fact.id][-1].seq, to_seq=None),))
    )
    assert talk.reperceived().facts() == {}


def test_a_deleted_fact_does_not_return():
    talk = Logged("invented")
    fact = talk.state.by_key("user", "~user/employer")
    gone = Change("deleted", msgspec.structs.replace(fact, status="deleted", key=None, text=""))
    talk.apply(Decision("applied", (gone,), redacts=tuple(talk.state.history(fact.id))), "delete")
    assert talk.reperceived().facts() == {}


def test_a_memory_that_changed_after_the_plan_is_left_alone():
    talk = Logged("pasted")
    mends = talk.plan()
    talk.say("I moved to Porto")
    for mend in mends:
        talk.run(mend.command, SYSTEM)
    assert talk.facts() == {"~user/home": "Porto"}


@pytest.mark.parametrize("seed", range(6))
def test_what_todays_rules_stored_needs_no_mending(seed):
    draw, talk = random.Random(seed), Logged()
    for dialogue in draw.sample(DIALOGUES, 30):
        session = draw.choice("ab")
        for turn in dialogue:
            talk.say(**turn, session_id=session)
    assert talk.plan() == []
