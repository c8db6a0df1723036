"""A tenant's own weights, patterns, words, rules, keys and retention."""

from datetime import timedelta

import pytest

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import parse
from mnemolog.schemas.policy.perception import PerceptionPolicy


def test_weight_kind_and_lifetime(new_talk):
    talk = new_talk(types={"intent_confirmation": {"importance": 0.3, "kind": "episodic", "ttl": 60}})
    memory = talk.say("Remind me to water the fern").main
    assert (memory.importance, memory.kind) == (0.3, "episodic")
    assert (memory.expires_at - memory.created_at).total_seconds() == 60


def test_entity_patterns(new_talk):
    talk = new_talk(entities=[{"name": "hive", "pattern": r"hive ([A-Z]{3})"}])
    decision = talk.say("我看了 hive QRS 的情况")
    assert (decision.rule, decision.main.entities[0]) == ("entity.first", "QRS")
    assert talk.facts() == {"~hive/qrs": None}


def test_vocabulary(new_talk):
    talk = new_talk(vocabulary={"hypertension": ["high BP", "高血压"]})
    assert "hypertension" in talk.say("the High bp is back").main.entities
    assert "hypertension" in talk.say("高血压又犯了").main.entities
    assert talk.say("a thigh bpm").main.entities == ()


def test_rules_go_ahead_of_the_built_in_ones(new_talk):
    talk = new_talk(
        rules=[
            {"name": "noise", "phrases": ["out of office"], "type": "ignored"},
            {"name": "hail", "phrases": ["hello"], "type": "decision", "intent": "hail", "urgency": 5},
            {"name": "tier", "pattern": r"tier (\w+)", "key": "profile/tier"},
        ]
    )
    assert talk.say("Out of Office: I live in Rome").rule == "tenant:noise"
    hail = talk.say("Hello")
    assert (hail.rule, hail.main.type, hail.main.intent, hail.main.urgency) == (
        "tenant:hail",
        "decision",
        "hail",
        5,
    )
    talk.given("Put me on tier gold", "Put me on tier silver", "Am I on tier bronze?")
    assert talk.facts() == {"profile/tier": "silver"}
    assert "gold" not in talk.shown()


def test_talk_and_keyed_events_share_a_mapped_key(new_talk):
    talk = new_talk(keys={"~user/home": "profile/city", "~order/*": "orders/*/status"})
    talk.say(key="profile/city", value="Shanghai")
    talk.given("I moved to Berlin", "Order 5821 has shipped")
    assert talk.facts() == {"profile/city": "Berlin", "orders/5821/status": "shipped"}
    assert talk.say(key="profile/city", value="Rome").main.version == 3
    assert "Berlin" not in talk.shown()


def test_limits(new_talk):
    talk = new_talk(limits=[{"key": "pump/*", "max": 90}, {"key": "~user/reading/*", "max": 120}])
    assert talk.say(key="pump/7", value=91).rule == "spike.limit"
    assert talk.say("My pulse is 130").rule == "spike.limit"


def test_plain_turns_for_a_day(new_talk):
    talk = new_talk(plain_turns="day").given("The soup was cold", "I live in Rome")
    assert len(talk.turns()) == 2
    talk.now += timedelta(hours=25)
    assert talk.turns() == ["I live in Rome"]


def test_plain_turns_not_at_all(new_talk):
    talk = new_talk(plain_turns="drop")
    assert talk.say("The soup was cold").rule == "ignored.retention"
    talk.given("I live in Rome", "Remind me to vote").say("The bread was stale", importance=0.9)
    assert talk.turns() == ["I live in Rome", "Remind me to vote", "The bread was stale"]


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ({"entities": [{"name": "x", "pattern": "(?<=a)b"}]}, "RE2"),
        ({"entities": [{"name": "x", "pattern": "a*"}]}, "empty text"),
        ({"rules": [{"name": "x", "phrases": ["a"]}]}, "needs a type"),
        ({"keys": {"~user/home": "~mine"}}, "reserved"),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(policy, cause):
    with pytest.raises(InvalidRequest, match=cause):
        parse(PerceptionPolicy, policy)
