"""A patch leaves the memories as if the new words had been said, and keeps the old ones as history."""

import pytest
from msgspec.structs import replace

from mnemolog.memory.state import Decision
from mnemolog.schemas.record import Change
from tests.unit.memory.lineage.test_deletion import HOME, finding_of


@pytest.mark.parametrize(
    "patch",
    [{"value": "papaya"}, {"text": "The user is allergic to papaya"}, {"text": "I am allergic to papaya"}],
)
def test_a_patched_fact_takes_the_key_of_its_new_value(world, patch):
    world.say("I am allergic to mango")
    fact = world.patch(world.fact("~user/allergy/mango"), **patch).main
    world.say("I am not allergic to mango anymore")
    assert world.facts() == {"~user/allergy/papaya": "papaya"}
    world.say("I am not allergic to papaya anymore")
    assert world[fact].status == "superseded"


def test_free_words_leave_a_fact_under_no_old_value(world):
    world.say("I am allergic to mango")
    fact = world.patch(world.fact("~user/allergy/mango"), text="Papaya gives a rash").main
    world.say("I am not allergic to mango anymore")
    assert world[fact].status == "active" and "mango" not in world[fact].key


def test_a_key_that_is_taken_passes_to_the_patched_fact(world):
    world.say("I am allergic to mango")
    world.say("I am allergic to papaya")
    fact = world.patch(world.fact("~user/allergy/mango"), value="papaya").main
    assert [record.id for record in world.state.records() if record.key] == [fact.id]
    assert world.turns() == ["I am allergic to papaya"]


def test_a_patched_fact_hides_only_its_own_part_of_the_turn(world):
    world.say("I live in Leeds. The spare key is at number 12.")
    world.patch(world.fact(HOME), value="Bath")
    assert (world.fact(HOME).value, world.turns()) == ("Bath", ["The spare key is at number 12."])


@pytest.mark.parametrize(
    ("said", "patched", "facts"),
    [
        (["I live in Leeds"], "I live in Bath", {HOME: "Bath"}),
        (["I live in Leeds"], "Yes, I live in Leeds", {HOME: "Leeds"}),
        (["I live in Leeds"], "I visited Leeds", {}),
        (["The soup was cold"], "I live in Bath", {HOME: "Bath"}),
        (["我住在上海"], "我住在杭州", {HOME: "杭州"}),
        (["I live in Leeds", "I moved to Porto"], "I moved to Lisbon", {HOME: "Lisbon"}),
        (["I live in Leeds", "I moved to Porto"], "The soup was cold", {HOME: "Leeds"}),
        (["I am allergic to mango"], "I am allergic to papaya", {"~user/allergy/papaya": "papaya"}),
        (
            ["I am allergic to figs", "I am not allergic to figs"],
            "The soup was cold",
            {"~user/allergy/fig": "figs"},
        ),
    ],
)
def test_a_patched_turn_is_perceived_again(world, said, patched, facts):
    turn = [world.say(text) for text in said][-1]
    decision = world.patch(turn, text=patched)
    assert world.facts() == facts and decision.redacts == ()
    assert world.turns() == ([said[0], patched] if patched == "The soup was cold" else [patched])


def test_a_value_that_a_patch_withdrew_never_comes_back(world):
    world.say("I live in Leeds")
    world.patch(world.say("I moved to Porto"), text="The soup was cold")
    world.delete(world.say("I moved to Oslo"))
    assert world.facts() == {HOME: "Leeds"}


def test_a_patched_turn_loses_the_findings_that_it_no_longer_holds(world):
    turn = world.say("I keep bees. I play the oboe.")
    bees, oboe = (finding_of(world, turn, text) for text in ("I keep bees", "I play the oboe"))
    world.patch(turn, text="I keep bees.")
    assert (world[bees].status, world[oboe].status) == ("active", "superseded")


def test_patching_a_finding_changes_those_words_in_its_turn(world):
    turn = world.say("I keep bees. I play the oboe.")
    oboe = finding_of(world, turn, "I play the oboe")
    patched = world.patch(oboe, text="I play the cello").main
    assert (patched.id, patched.status, patched.origins) == (oboe.id, "active", (turn.id,))
    assert world[turn].text == "I keep bees. I play the cello."


def test_a_patched_turn_no_longer_replaces_an_earlier_finding(world):
    bees = finding_of(world, world.say("I keep bees"), "I keep bees")
    later = world.say("I gave up the hives")
    world.apply(Decision("applied", (Change("amended", replace(bees, links=(later.id,))),)))
    world.patch(later, text="I gave up smoking")
    assert world[bees].links == ()


def test_a_speaker_who_is_the_user_keeps_the_users_keys(world):
    world.patch(world.say("I live in Leeds", speaker="u"), text="I live in Bath")
    assert world.facts() == {HOME: "Bath"}


def test_patching_a_correction_away_brings_its_target_back(world):
    world.say("My router is the AX-10")
    before = world.facts()
    world.patch(world.say("sorry, the AX-20"), text="The soup was cold")
    assert (world.facts(), world.turns()) == (before, ["My router is the AX-10", "The soup was cold"])
