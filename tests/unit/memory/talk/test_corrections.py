"""Corrections and changes that name no key."""

import pytest


@pytest.mark.parametrize(
    ("first", "correction", "corrected", "old"),
    [
        ("My router is the AX-10", "sorry, the AX-20", "My router is the AX-20", "AX-10"),
        ("我的路由器是AX-10", "不对，是AX-20", "我的路由器是AX-20", "AX-10"),
        ("Book a table for 4 at 7pm", "oops, I meant 6 people", "Book a table for 6 at 7pm", "for 4"),
        ("Book a table for 4 at 7pm", "make it 8pm", "Book a table for 4 at 8pm", "7pm"),
        ("Send the report to Maria", "Marta, not Maria", "Send the report to Marta", "to Maria"),
        ("I'm allergic to peanuts", "Sorry, I meant walnuts", "I'm allergic to walnuts", "peanut"),
        ("把报告发给小李", "不是小李，是小刘", "把报告发给小刘", "给小李"),
        ("Please check order 77120", "typo, 77210", "Please check order 77210", "77120"),
    ],
)
def test_the_corrected_memory_keeps_its_context(talk, first, correction, corrected, old):
    target = talk.say(first).main
    turn = talk.say(correction).main
    assert corrected in talk.turns()
    assert old not in talk.shown()
    assert (talk.records[target.id].status, turn.links) == ("superseded", (target.id,))


def test_facts_and_entities_follow_a_correction(talk):
    talk.given("I'm allergic to peanuts", "I meant walnuts", "Please check order 77120", "sorry, 77210")
    assert talk.facts() == {"~user/allergy/walnut": "walnuts", "~order/77210": None}


def test_the_target_is_found_by_its_kind_of_value(talk):
    talk.given("My router is the AX-10", "It drops out at 9pm", "sorry, the AX-20")
    assert talk.facts()["~user/router"] == "AX-20"
    assert "It drops out at 9pm" in talk.turns()


def test_a_correction_can_be_corrected_and_then_changed(talk):
    talk.given("My router is the AX-10", "sorry, the AX-20", "no wait, the AX-30")
    assert "AX-20" not in talk.shown()
    assert "My router is the AX-30" in talk.turns()
    talk.say("My router is the BX-40 now")
    assert talk.turns() == ["My router is the BX-40 now"]
    assert "AX-" not in talk.shown()


def test_the_assistants_repetition_of_the_wrong_value_goes_too(talk):
    talk.say("Deliver it to 14 Birch Lane")
    talk.say("Will do: 14 Birch Lane.", role="assistant")
    talk.say("sorry, 41 Birch Lane")
    assert "14" not in talk.shown()


@pytest.mark.parametrize("correction", ["sorry, 9000", "no, the other one"])
def test_where_the_target_is_unclear_both_stay_and_neither_is_called_corrected(talk, correction):
    first = talk.say("The two quotes were 1250 and 3417").main
    decision = talk.say(correction)
    assert (decision.rule, decision.main.follows) == ("correction.unclear", (first.id,))
    assert decision.main.links == decision.main.corrects == ()
    assert talk.turns() == [first.text, correction]


@pytest.mark.parametrize(
    "texts",
    [
        ("I'm allergic to peanuts", "oh and I switched to day shifts"),
        ("just refund me", "oh and I switched to day shifts"),
        ("The API runs on port 3000.", "The docs site runs on port 4000."),
        ("I live in Leeds", "I moved to the window seat"),
        (
            "The main branch is called trunk.",
            "Actually the CI cache key was wrong.",
            "Bumped the retry count to 7.",
        ),
        ("我对花生过敏", "对了我换成白班了"),
    ],
)
def test_turns_about_different_things_are_not_linked(talk, texts):
    assert talk.given(*texts).turns() == list(texts)
    assert not any(one.links or one.corrects or one.follows for one in talk.active())


def test_a_correction_changes_only_its_value(talk):
    talk.given(
        "We're moving on the 12th. New address is 901 Pecan Ave. I work at Globex.", "sorry 910 not 901"
    )
    assert "We're moving on the 12th. New address is 910 Pecan Ave. I work at Globex." in talk.turns()
    assert talk.facts() == {"~user/address": "910 Pecan Ave", "~user/employer": "Globex"}
    assert "Globex" not in talk.given("I work at Initech now").shown()


def test_a_turn_that_cannot_be_parted_from_its_outdated_value_stays_and_is_marked(talk):
    first = talk.say("I live in Leeds with my two cats").main
    assert talk.say("I moved to Porto").main.corrects == (first.id,)
    assert first.text in talk.turns()
    assert talk.facts() == {"~user/home": "Porto"}


@pytest.mark.parametrize(
    "change",
    [
        "I changed my number, it's 512-555-0147 now",
        "My number changed. It's 512-555-0147",
        "I got a new number: 512-555-0147",
        "new phone, text me on 512-555-0147 from now on",
    ],
)
def test_a_changed_number_replaces_the_old_one(talk, change):
    talk.given("My phone number is 512-555-0100", change)
    assert talk.facts() == {"~user/phone": "512-555-0147"}
    assert "0100" not in talk.shown()


def test_a_withdrawal_takes_the_last_turn_and_its_facts_back(talk):
    talk.given("I speak French", "I work at Globex", "scratch that")
    assert talk.facts() == {"~user/language/french": "French"}
    assert "Globex" not in talk.shown()


@pytest.mark.parametrize(
    "text",
    [
        "Sorry, I have 2 more questions",
        "No, I don't need 3 bags",
        "Actually, can you check gate 12?",
        "My son switched to 5 a day",
        "不好意思，我还有2个问题",
        "Sorry for the 10 minute delay",
    ],
)
def test_an_apology_is_no_correction(talk, text):
    first = talk.say("Book a table for 4").main
    assert talk.say(text).main.type != "correction"
    assert talk.records[first.id].status == "active"


@pytest.mark.parametrize("elsewhere", [{"session_id": "other"}, {"speaker": "Ben"}])
def test_a_bare_value_reaches_no_other_session_or_speakers_fact(talk, elsewhere):
    talk.say("My router is the AX-10")
    talk.say("sorry, the AX-20", **elsewhere)
    assert talk.facts()["~user/router"] == "AX-10"
    assert "My router is the AX-10" in talk.turns()
