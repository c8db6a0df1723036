"""The classifier behind the rules names and orders turns, and hides none."""

import random

import pytest

from benchmarks import perception_dialogues
from benchmarks.perception_dialogues import DATA, event_fields, overtaken_by
from mnemolog.perception.classifier import UNIT, Linear


@pytest.mark.parametrize(
    ("first", "then", "type"),
    [
        (
            "The rehearsal is in the annexe",
            "They've shunted it over to the chapel from next week",
            "state_change",
        ),
        ("The kiln fires at 900 degrees", "ugh, misremembred, 950", "correction"),
        ("我的工位在靠门那排", "行政给调了，今后坐窗边", "state_change"),
        ("那盆花是月季", "查了下标签，其实叫蔷薇", "correction"),
    ],
)
def test_unfamiliar_wording_goes_ahead_and_hides_nothing(talk, first, then, type):
    earlier = talk.say(first).main
    decision = talk.say(then)
    assert (decision.main.type, decision.rule) == (type, "classifier")
    assert earlier.id in decision.main.links
    assert [change.action for change in decision.changes] == ["created"]


def test_it_links_the_facts_of_the_target_and_the_assistants_repetition(talk):
    first = talk.say("I live in Porto").main
    echo = talk.say("Porto is lovely.", role="assistant").main
    turn = talk.say("misremembred, its braga soz").main
    assert set(turn.links) == {first.id, talk.fact("~user/home").id, echo.id}
    assert talk.facts() == {"~user/home": "Porto"}


def test_a_value_of_the_same_kind_points_past_the_last_turn(talk):
    first = talk.say("The deposit comes to $400").main
    talk.say("What a grey afternoon")
    assert first.id in talk.say("misremembred, $450 soz").main.links


def test_another_speakers_turn_is_no_target(talk):
    talk.say("The kiln fires at 900 degrees", speaker="Ada")
    assert talk.say("ugh, misremembred, 950", speaker="Ben").main.links == ()


def test_a_stated_type_is_not_second_guessed(talk):
    decision = talk.given("The kiln fires at 900 degrees").say("ugh, misremembred, 950", type="decision")
    assert (decision.main.type, decision.rule, decision.main.links) == ("decision", "stated", ())


def test_no_guess_replaces_a_memory_or_shortens_a_life(new_talk):
    rules = set()
    for dialogue in perception_dialogues.read(*sorted(DATA.glob("training-*-[18].jsonl"))):
        talk = new_talk()
        for turn in dialogue["turns"]:
            decision = talk.say(**event_fields(turn))
            if decision.rule in ("classifier", "turn.ahead"):
                rules.add(decision.rule)
                assert decision.main.kind != "working"
                assert all(talk.records[id].status == "active" for id in overtaken_by(decision)), turn
                assert not {"superseded", "retracted"} & {one.action for one in decision.changes}, turn
    assert rules == {"classifier", "turn.ahead"}


def test_packed_weights_add_up_as_plain_ones_do():
    draw = random.Random(1)
    weights = {sign: tuple(draw.randint(-900, 900) for _ in range(8)) for sign in ("", *"abcdefgh")}
    for count in range(9):
        signs = draw.sample("abcdefgh", count)
        sums = [sum(weights[sign][at] for sign in ("", *signs)) / UNIT for at in range(8)]
        assert Linear(weights).scores([*signs, "unknown"]) == sums
