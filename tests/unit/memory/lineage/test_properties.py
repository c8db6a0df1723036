"""Seeded conversations, and any deletions after them."""

import random
import re

import pytest

from mnemolog.memory.commands.distil import StoreSummary
from mnemolog.memory.commands.overviews import WriteOverview
from mnemolog.schemas.record import VERSION_ACTIONS
from tests.unit.memory.conftest import World
from tests.unit.memory.lineage.test_deletion import finding_of

# Each turn has a name and a word that no other turn has.
STATEMENTS = [
    "I live in {name}",
    "I moved to {name}",
    "I live in {name} and I collect {word}",
    "I now work at {name}. The {word} is in the shed.",
    "I am allergic to {word}",
    "I live in {name} with my two {word}",
    "We walked round {name} looking for {word}",
    "我搬到{name}了",
]
LEANING = ["It has shipped", "The appointment moved to 4pm", "scratch that", "sorry, the AX-{n}"]
LEANED_ON = ["Order 77{n} is pending", "My {word} appointment is on Monday", "My {word} router is the AX-{n}"]
COMMON = ["I am allergic to mango", "Sadly I am allergic to mango", "I am not allergic to mango anymore"]


def converse(world, chance, texts):
    """Gives each of the user's turns, with the words that only it holds."""
    turns = {}
    for n in range(100, 100 + chance.randint(3, 14)):
        mark = "".join("bcdfghjklm"[int(digit)] + "o" for digit in str(n))
        own = {"name": f"Zar{mark}n", "word": f"quil{mark}t", "n": n}
        text = chance.choice(texts).format(**own)
        turn = world.say(text, metadata={"tag": f"tag{mark}"}, session_id=chance.choice("ssst"))
        turns[turn.id] = (
            text,
            [f"tag{mark}", *re.findall(r"zar\w+?n\b|quil\w+|77\d{3}", text.lower(), re.ASCII)],
        )
        if text.startswith("I ") and chance.random() < 0.3:
            finding_of(world, turn, text.split(".")[0])
        if (
            text.startswith("I live")
            and " and " not in text
            and " with " not in text
            and chance.random() < 0.5
        ):
            world.say(f"Noted, you live in {own['name']}.", role="assistant", session_id=turn.session_id)
        live = [record for record in world.active() if record.key is None or record.fact]
        if live and chance.random() < 0.2:
            quoted = tuple(record.id for record in chance.sample(live, min(3, len(live))))
            world.do(WriteOverview(key=f"~o/{n}", by="topic", name="all", quoted=quoted, details=(), count=3))
        if (said := [record for record in live if record.key is None][-3:]) and chance.random() < 0.2:
            sources, summary = {one.id: one.version for one in said}, " ".join(one.text for one in said)
            world.do(StoreSummary(sources=sources, session_id="s", key=f"~s/{n}", text=summary))
    return turns


def delete(world, record):
    versions = {one.id: one.version for one in world.state.records()}
    for change in world.delete(record).changes:
        versions[change.record.id] += change.action in VERSION_ACTIONS
        assert change.record.version == versions[change.record.id], "Postgres refuses a gap"
    records = world.state.records()
    keys = [record.key for record in records if record.key]
    assert len(keys) == len(set(keys))
    assert all(world.state.by_id(id) for record in records for id in record.origins)


@pytest.mark.parametrize("seed", range(150))
def test_no_word_of_a_deleted_turn_stays_and_every_other_turn_does(seed):
    chance, world = random.Random(seed), World()
    turns = converse(world, chance, STATEMENTS + LEANING + LEANED_ON + COMMON)
    for id in chance.sample(sorted(turns), chance.randint(1, len(turns))):
        _, own = turns.pop(id)
        shown = {record.id: record.text for record in world.active() if record.id in turns}
        delete(world, world.state.by_id(id))
        assert [word for word in own if word in world.log()] == []
        assert all(world.state.history(other)[0].record.text == text for other, (text, _) in turns.items())
        now = {record.id: record.text for record in world.active()}
        assert all(len(now.get(other, "")) >= len(text) for other, text in shown.items())


@pytest.mark.parametrize("seed", range(150))
def test_what_is_left_is_what_the_other_turns_alone_would_have_left(seed):
    chance, world = random.Random(seed), World()
    turns = converse(world, chance, STATEMENTS + COMMON[:2])
    for id in chance.sample(sorted(turns), chance.randint(1, len(turns) - 1)):
        del turns[id]
        delete(world, world.state.by_id(id))
        fresh = World()
        for text, _ in turns.values():
            fresh.say(text, metadata={"n": len(fresh.changes)})
        assert world.facts() == fresh.facts()
        assert [record.text for record in world.active() if record.id in turns] == fresh.turns()


@pytest.mark.parametrize("seed", range(60))
def test_a_deleted_fact_takes_its_values_and_no_other_word(seed):
    chance, world = random.Random(seed), World()
    turns = converse(world, chance, STATEMENTS)
    for fact in [record for record in world.state.records() if record.key and record.fact][:2]:
        values = {change.record.fact.object.lower() for change in world.state.history(fact.id)}
        shown = " ".join(record.text for record in world.active() if record.id in turns).lower()
        others = {word for _, own in turns.values() for word in own[1:] if word in shown} - values
        delete(world, fact)
        assert [value for value in values if value in world.log()] == []
        assert [word for word in others if word not in " ".join(world.turns()).lower()] == []
