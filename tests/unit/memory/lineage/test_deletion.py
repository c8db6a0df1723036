"""A deletion takes all that rested on the deleted words alone, and nothing else."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from mnemolog.memory.commands.consolidate import Merge
from mnemolog.memory.commands.delete import delete_memory
from mnemolog.memory.commands.distil import StoreFact
from mnemolog.memory.commands.overviews import Fold, RefreshDerived
from mnemolog.memory.state import Decision
from mnemolog.schemas.record import FINDING, Change
from mnemolog.sinks.postgres.memories import record_at

HOME = "~user/home"


def finding_of(world, turn, text):
    number = world.state.last_number + 1
    fields = {"key": f"~finding/{turn.id}/{number}", "intent": FINDING, "repeat_key": FINDING, "entities": ()}
    fields |= {"kind": "semantic", "topic": "hobbies", "about": "user"}
    finding = replace(turn, id=f"{number:032x}", number=number, text=text, origins=(turn.id,), **fields)
    world.apply(Decision("applied", (Change("created", finding),)))
    return finding


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("I live in Leeds", "I moved to Porto"),
        ("I live in Leeds and I keep bees", "I moved to Porto"),
        ("I live in Leeds with my two cats", "I moved to Porto"),
        ("I am allergic to mango", "I am not allergic to mango anymore"),
        ("Order 5821 is pending", "It has shipped"),
        ("My router is the AX-10", "sorry, the AX-20"),
        ("My phone number is 512-555-0100", "scratch that"),
        ("我住在上海，我养了一只猫", "我搬到杭州了"),
    ],
)
def test_deleting_a_turn_brings_back_what_it_replaced(world, first, second):
    world.say(first)
    before = world.facts(), world.turns()
    later = world.say(second)
    assert (world.facts(), world.turns()) != before
    world.delete(later)
    assert (world.facts(), world.turns()) == before
    for record in world.active():
        assert record_at(world.state.history(record.id), world.now, None) == record


def test_an_erasure_makes_no_replaced_value_true_again(world):
    world.say("I live in Leeds")
    later = world.say("I moved to Porto")
    world.apply(delete_memory(later, world.state, world.policy, world.now, undo=False))
    assert world.active() == [] and world.fact(HOME).value == "Leeds" and "porto" not in world.log()


def test_what_a_third_turn_replaces_stays_replaced_until_that_goes_too(world):
    turns = [world.say(text) for text in ("I live in Leeds", "I moved to Porto", "I moved to Oslo")]
    world.delete(turns[1])
    assert (world.facts(), world.turns()) == ({HOME: "Oslo"}, ["I moved to Oslo"])
    world.delete(turns[2])
    assert (world.facts(), world.turns()) == ({HOME: "Leeds"}, ["I live in Leeds"])


def test_only_the_part_that_the_deleted_turn_replaced_comes_back(world):
    first = world.say("I live in Leeds and I work at Acme")
    moved = world.say("I moved to Porto")
    world.say("I now work at Globex")
    world.delete(moved)
    assert (world[first].status, world[first].text) == ("active", "I live in Leeds")


def test_a_late_value_is_the_one_that_comes_back(world):
    now = world.say("I live in Porto")
    world.say("I live in Leeds", time=world.now - timedelta(days=30))
    world.delete(now)
    assert (world.facts(), world.turns()) == ({HOME: "Leeds"}, ["I live in Leeds"])


def test_an_old_value_that_another_turn_stated_stays_in_the_history(world):
    first = world.say("I live in Leeds", metadata={"from": "kiosk"})
    world.say("As you know, I live in Leeds")
    moved = world.say("I moved to Porto")
    world.delete(first)
    assert world.facts() == {HOME: "Porto"} and "kiosk" not in world.log()
    world.delete(moved)
    assert world.facts() == {HOME: "Leeds"}


@pytest.mark.parametrize(
    ("said", "reply", "left"),
    [
        ("I have diabetes", "Noted, you have diabetes", None),
        ("I live in Leeds", "Got it, Leeds. What can I book for tonight?", "What can I book for tonight?"),
        ("I have diabetes", "Since you have diabetes, the salad is best.", "the salad is best."),
        ("The spare key is at number 12", "OK, the spare key is at number 12.", None),
        ("我有糖尿病", "好的，已记下您有糖尿病。", None),
        ("I have diabetes", "I will pick a salad since you have diabetes.", "I will pick a salad"),
        ("What is the capital of Peru?", "The capital of Peru is Lima.", "The capital of Peru is Lima."),
        ("Order 5821 is late", "I have refunded your order 5821.", "I have refunded your order 5821."),
    ],
)
def test_an_echo_goes_with_the_turn_and_the_rest_of_the_reply_stays(world, said, reply, left):
    turn = world.say(said)
    world.say(reply, role="assistant")
    world.delete(turn)
    assert world.turns() == ([left] if left else [])
    assert not any(word in world.log() for word in ("diabet", "leeds", "spare", "糖尿"))


def test_an_echo_stays_while_another_turn_says_the_same(world):
    first = world.say("I have diabetes")
    echo = world.say("Noted, you have diabetes", role="assistant")
    again = world.say("Remember that I have diabetes")
    world.delete(first)
    assert world[echo].status == "active"
    assert world.delete(again) and list(world.facts().values()) == []


@pytest.mark.parametrize(
    ("first", "second", "word"),
    [
        ("My oncology appointment is on Monday", "The appointment moved to 4pm", "oncolog"),
        ("My oncology appointment is on Monday", "The appointment moved to 4pm", "monday"),
        ("Order TK-58210 is pending", "It has shipped", "58210"),
        ("New address is 901 Pecan Ave", "sorry 910 not 901", "pecan"),
    ],
)
def test_words_that_a_later_fact_borrowed_go_too(world, first, second, word):
    turn = world.say(first)
    world.say(second)
    world.delete(turn)
    assert word not in world.log() and world.turns() == [second]


@pytest.mark.parametrize(
    ("said", "key", "left"),
    [
        ("I live in Leeds. The spare key is at number 12.", HOME, "The spare key is at number 12."),
        ("I live in Leeds with my two cats", HOME, "I live in [deleted] with my two cats"),
        ("I live in Leeds", HOME, None),
        ("I live in Leeds with Tom", HOME, "I live in [deleted] with Tom"),
        ("我住在上海，备用钥匙在门垫下面", HOME, "备用钥匙在门垫下面"),
    ],
)
def test_deleting_a_fact_leaves_the_rest_of_its_turn(world, said, key, left):
    world.say(said)
    world.say("Noted, you live in Leeds" if said.isascii() else "好的，您住在上海", role="assistant")
    world.delete(world.fact(key))
    assert world.turns() == ([left] if left else [])
    assert "leeds" not in world.log() and "上海" not in world.log()


def test_the_other_facts_of_that_turn_stay(world):
    world.say("I am allergic to peanuts and shellfish")
    world.delete(world.fact("~user/allergy/peanut"))
    assert list(world.facts().values()) == ["shellfish"] and "peanut" not in world.log()


def test_a_retracted_fact_also_goes_from_the_turn_that_retracted_it(world):
    world.say("I am allergic to mango")
    world.say("I am not allergic to mango anymore")
    world.delete(world.fact("~user/allergy/mango"))
    assert "mango" not in world.log()


@pytest.mark.parametrize("text", ["I keep bees", "I keep bees on the roof"])
def test_a_distilled_fact_stays_while_one_turn_states_it(world, text):
    turns = [world.say("I keep bees on the roof"), world.say("As ever I keep bees")]
    fields = {"session_id": "s", "key": "~distilled/user/keeps/bees", "confidence": 0.9}
    sources = {turn.id: 1 for turn in turns}
    fact = world.do(StoreFact(sources=sources, text=text, fact=("user", "keeps", "bees"), **fields)).main
    world.delete(turns[0])
    assert (world[fact].status, world[fact].origins) == ("active", (turns[1].id,))
    assert "I keep bees" in world[fact].text and "roof" not in world.log()
    world.delete(turns[1])
    assert world[fact] is None


def test_a_distilled_fact_comes_back_with_its_turn(world):
    turn = world.say("I live in Leeds")
    fields = {"session_id": "s", "key": "~distilled/user/city", "confidence": 0.9, "text": "My city is Leeds"}
    fact = world.do(StoreFact(sources={turn.id: 1}, fact=("user", "city", "Leeds"), **fields)).main
    moved = world.say("I moved to Porto")
    assert world.do(RefreshDerived(memory_id=fact.id)).main.status == "superseded"
    world.delete(moved)
    assert world[turn].status == world[fact].status == "active"


def test_a_turn_that_was_merged_into_a_deleted_one_comes_back(world):
    pair = [world.say(text, type="intent_confirmation") for text in ("I like jazz", "I really love jazz")]
    assert world.do(Merge(pair=(pair[0].id, pair[1].id))).changes
    world.delete(pair[0])
    assert world.turns() == ["I really love jazz"]


def test_a_digest_loses_only_the_deleted_quote(world):
    turns = [world.say("The ferry left from the north pier"), world.say("A heron nested by the pond")]
    digest = world.do(Fold(key="~digest/d", day="2026-03-01", turns=tuple(t.id for t in turns))).main
    world.delete(turns[0])
    assert "heron" in world[digest].text and "ferry" not in world.log()


def test_the_first_part_of_a_long_text_stands_for_all_of_it(world):
    first = world.say(" ".join(f"Crate {n} of marmalade went out by barge." for n in range(110)))
    parts = [record for record in world.active() if record.key is None]
    world.delete(parts[2])
    assert len(world.turns()) == len(parts) - 1 >= 3
    world.delete(first)
    assert "marmalade" not in world.log()


def test_findings_go_with_their_turn_and_take_only_their_own_words(world):
    turn = world.say("I keep bees. My parents are both dead. See you Tuesday.")
    bees, parents = (finding_of(world, turn, text) for text in ("I keep bees", "My parents are both dead"))
    world.delete(parents)
    assert world[turn].text == "I keep bees. See you Tuesday." and world[bees] == bees
    assert "parents" not in world.log()
    world.delete(turn)
    assert world.state.records() == []


def test_an_entry_of_the_profile_goes_from_every_turn_that_said_it(world):
    turns = [world.say(f"I keep bees. I {verb} a lot.") for verb in ("sail", "knit")]
    findings = [finding_of(world, turn, "I keep bees.") for turn in turns]
    world.delete(findings[1])
    assert world.turns() == ["I sail a lot.", "I knit a lot."] and "bees" not in world.log()


def test_a_cut_sentence_keeps_a_stop(world):
    world.say("i keep bees and i'm allergic to kiwi. I sail.")
    world.delete(world.fact("~user/allergy/kiwi"))
    assert world.turns() == ["i keep bees. I sail."]
