"""Events that name their key."""

from datetime import UTC, datetime


def test_of_two_writers_who_expect_one_version_the_second_is_told(talk):
    talk.say(key="k", value=1, expected_version=0)
    assert talk.say(key="k", value=2, expected_version=1).status == "applied"
    lost = talk.say(key="k", value=3, expected_version=1)
    assert (lost.status, lost.main.version, lost.changes) == ("conflict", 2, ())


def test_a_late_event_joins_the_history(talk):
    talk.say(key="plan", value="pro", time=datetime(2025, 6, 1, tzinfo=UTC))
    late = talk.say(key="plan", value="free", time=datetime(2025, 1, 1, tzinfo=UTC))
    assert (late.rule, late.main.value, late.main.version) == ("key.late", "pro", 2)


def test_a_retracted_key_goes_on_from_its_last_version(talk):
    talk.say(key="plan", value="pro")
    talk.say(key="plan", retract=True)
    assert talk.facts() == {}
    assert talk.say(key="plan", value="free", expected_version=0).main.version == 3


def test_readings_keep_their_hour_and_a_spike_is_a_memory_of_its_own(talk):
    for value in (20, 21, 19, 20, 80):
        decision = talk.say(key="temp", value=value)
    assert decision.rule == "spike.deviation"
    assert list(decision.main.readings["hourly"].values()) == [{"count": 5, "min": 19, "mean": 32, "max": 80}]
    assert [one.type for one in talk.active()] == ["message", "value_spike"]


def test_a_keyed_text_is_described_and_draws_no_other_fact(talk):
    memory = talk.say("Urgent: I live in Rome, see ticket 4471", key="note").main
    assert (memory.urgency, memory.entities) == (4, ("4471", "Rome"))
    assert list(talk.facts()) == ["note"]
