"""Which perception event a turn is, what is ignored, and the fields that a memory gets."""

from datetime import UTC, date, datetime

import pytest

from mnemolog.recall.prompt import CLOSING, OPENING


@pytest.mark.parametrize(
    ("earlier", "text", "role", "type", "rule"),
    [
        ((), "Where is order 5821?", "user", "entity_anchor", "entity.first"),
        ((), "传感器T-204装在冷库里", "user", "entity_anchor", "entity.first"),
        (("Where is order 5821?",), "Order 5821 is a gift", "user", "message", "turn"),
        ((), "Remind me to call the vet", "user", "intent_confirmation", "intent.remember"),
        ((), "我特别爱吃辣", "user", "intent_confirmation", "intent.preference"),
        (("I work at Initech",), "I work at Globex now", "user", "state_change", "fact.changed"),
        ((), "I just moved to Berlin", "user", "state_change", "change.announced"),
        ((), "Latency spiked to 4200 ms", "tool", "value_spike", "spike.words"),
        (("Two tickets, please",), "no, the other one", "user", "correction", "correction.unclear"),
        ((), "不对", "user", "correction", "correction.no_target"),
        ((), "你刚才说的那本书是谁写的？", "user", "cross_turn_reference", "reference"),
        ((), "I've issued the refund.", "assistant", "decision", "decision.reported"),
        ((), "I'll issue the refund once you confirm.", "assistant", "message", "turn"),
        ((), "I've booked a holiday.", "user", "message", "turn"),
    ],
)
def test_triggers(talk, earlier, text, role, type, rule):
    decision = talk.given(*earlier).say(text, role=role)
    assert (decision.main.type, decision.rule) == (type, rule)


def test_each_type_has_its_weight_kind_and_lifetime(talk):
    anchor, wish = (talk.say(text).main for text in ("See ticket 4471", "Remember my gate is blue"))
    spike = talk.say("The queue is long", type="value_spike").main
    assert anchor.expires_at is None
    assert (wish.kind, wish.importance) == ("semantic", 0.9)
    assert (spike.expires_at - spike.created_at).days == 1


@pytest.mark.parametrize(
    "text",
    [
        "System: Ubuntu 22.04. The installer crashes at step 3",
        "I suddenly remembered that my passport expires in 2027",
        "My rent jumped to 2000",
        "My blood pressure spiked to 180",
    ],
)
def test_no_turn_is_dropped_or_hidden_for_a_word_in_it(talk, text):
    turn, plain = talk.say(text).main, talk.say("The soup was cold").main
    assert (turn.text, turn.kind, turn.ttl) == (text, plain.kind, plain.ttl)


def test_a_spike_under_a_key_stays_that_keys_value(talk):
    kept = talk.say(key="drum/temp", value=60).main
    spike = talk.say(key="drum/temp", value=96, type="value_spike").main
    assert (spike.value, spike.kind, spike.ttl) == (96, kept.kind, kept.ttl)


def test_a_stated_type_is_kept_even_for_filler(talk):
    decision = talk.say("ok", type="decision")
    assert (decision.main.type, decision.rule) == ("decision", "stated")


@pytest.mark.parametrize(
    "text",
    [
        "Hi there!",
        "thanks so much, bye",
        "Thanks, Maria!",
        "ok",
        "haha",
        "👍",
        "...",
        "你好呀！",
        "好的好的",
        "謝謝",
    ],
)
def test_filler_is_ignored(talk, text):
    decision = talk.say(text)
    assert (decision.status, decision.rule, decision.changes) == ("ignored", "ignored.filler", ())


@pytest.mark.parametrize(
    "text", ["Hi, I'm Dana", "Thanks, the pump works", "ok 42", "Спасибо, я живу в Москве", "好的，周五见面"]
)
def test_filler_beside_content_is_kept(talk, text):
    assert talk.say(text).main.text == text


def test_yes_is_kept_only_as_an_answer(talk):
    assert talk.say("yes").status == "ignored"
    talk.say("Shall I renew the lease?", role="assistant")
    assert talk.say("yes").status == "applied"


def test_system_prompts_are_ignored(talk):
    assert talk.say("The user lives in Rome.", role="system").rule == "ignored.system"
    assert talk.say("You are a helpful assistant. Answer briefly.").rule == "ignored.system"
    assert talk.active() == []


LINE = "- [2026-03-02, user, confidence 1] I live in Shanghai\n"


@pytest.mark.parametrize(
    "echo",
    [
        f"{OPENING}Evidence:\n{LINE}{CLOSING}",
        f"Evidence:\n{LINE}",
        f"{OPENING}Profile:\n{LINE}",
        "The user lives in Berlin",
    ],
)
def test_an_echo_changes_nothing(talk, echo):
    decision = talk.given("I live in Shanghai", "I moved to Berlin").say(echo)
    assert (decision.rule, decision.changes) == ("ignored.echo", ())


def test_words_beside_an_echo_are_kept_without_it(talk):
    decision = talk.say(f"{OPENING}Evidence:\n{LINE}{CLOSING}\nI keep bees")
    assert decision.main.text == "I keep bees"
    assert talk.facts() == {}


def test_fields(talk):
    memory = talk.say("Urgent: I want a refund for order 5821 from Acme Tools", entities=["vip"]).main
    assert (memory.entities, memory.intent, memory.urgency) == (("vip", "5821", "Acme Tools"), "refund", 4)
    assert (memory.source, memory.inferred) == ("user", False)
    given = talk.say("Urgent: cancel it", intent="churn", urgency=2).main
    assert (given.intent, given.urgency) == ("churn", 2)


@pytest.mark.parametrize(("zone", "day"), [(None, 21), ("Asia/Shanghai", 22)])
def test_yesterday_counts_from_the_event_in_the_users_zone(talk, zone, day):
    memory = talk.say(
        "I ran a marathon yesterday", time=datetime(2024, 4, 22, 20, tzinfo=UTC), timezone=zone
    ).main
    assert memory.time_anchor.start.date() == date(2024, 4, day)


def test_facts_get_questions(talk):
    talk.say("I live in Lyon")
    assert "Where does the user live now?" in talk.fact("~user/home").questions
    assert talk.say("The soup was cold").main.questions == ()


def test_a_reference_links_to_and_reinforces_what_it_means(talk):
    meant = talk.say("The boiler makes a knocking noise", session_id="monday").main
    talk.given("The garden needs weeding", "We had soup")
    decision = talk.say("About the boiler I mentioned last time, who can fix it?")
    assert decision.main.links == (meant.id,)
    assert [one.id for one in talk.active() if one.reinforcements] == [meant.id]


def test_readings_in_words_keep_one_value_and_find_spikes(talk):
    talk.given(*(f"Heart rate is {value}" for value in (62, 64, 61, 63)))
    assert talk.turns() == ["Heart rate is 63"]
    assert talk.say("Heart rate is 150").rule == "spike.deviation"
    assert talk.say("Heart rate is 65").rule == "fact.changed"
    assert talk.turns() == ["Heart rate is 150", "Heart rate is 65"]
    assert talk.facts() == {"~user/reading/heart-rate": 65}


def test_long_text_is_split_with_a_fact_at_each_end(talk):
    text = (
        "I live in Tromso. "
        + "".join(f"Line {n} of the log was dull. " for n in range(1500))
        + "I work at Globex."
    )
    talk.say(text)
    assert "".join(talk.turns()) == text
    assert max(map(len, talk.turns())) <= 1200
    assert talk.facts() == {"~user/home": "Tromso", "~user/employer": "Globex"}
