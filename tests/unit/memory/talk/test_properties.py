"""What holds for any talk. Every run draws the same examples."""

import random
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemolog.memory.decide import add_reads, decide
from mnemolog.memory.state import State
from mnemolog.perception.perceive import perceive
from mnemolog.perception.sentences import PART_BYTES, split
from mnemolog.schemas.read_set import LATEST_RECORDS, RECENT_RECORDS, ReadSet
from mnemolog.schemas.record import VERSION_ACTIONS
from tests.unit.memory.in_process import DIALOGUES, START

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
TEXTS = [turn["text"] for dialogue in DIALOGUES for turn in dialogue]
CITIES = ("Oslo", "Lima", "Quito", "Hanoi", "Accra")


def mixed_talk(seed):
    """Dialogues, stray turns and spliced ones, from several sessions and speakers, some of them late."""
    draw = random.Random(seed)
    for _ in range(40):
        where = {
            "session_id": draw.choice(("a", "a", "b", None)),
            "speaker": draw.choice((None, None, None, "Ada")),
        }
        for turn in draw.choice(DIALOGUES):
            fields = turn | where
            chance = draw.random()
            if chance < 0.1:
                fields["time"] = START + timedelta(minutes=draw.randrange(60))
            elif chance < 0.3:
                other = draw.choice(TEXTS)
                fields["text"] += draw.choice((" ", ", ", "")) + other[draw.randrange(len(other)) :]
            yield from [fields] * draw.choice((1, 1, 1, 2))
            if chance > 0.8:
                yield {"text": draw.choice(TEXTS)} | where


def loaded_for(needs, talk):
    """What the store would load."""
    records = sorted(talk.records.values(), key=lambda one: (one.updated_at, one.number), reverse=True)
    found = [one for one in records if one.key in needs.keys]
    for key in needs.repeat_keys:
        found += sorted((one for one in records if one.repeat_key == key), key=lambda one: one.number)[-1:]
    for session in needs.sessions:
        found += [one for one in records if one.session_id == session][:RECENT_RECORDS]
    if needs.latest:
        found += [one for one in records if one.number > talk.state.last_number - LATEST_RECORDS]
    found += [talk.records[id] for one in found for id in (*one.origins, *one.links)]
    return State({one.id: one for one in found}.values(), talk.state.last_number)


@pytest.mark.parametrize("seed", range(12))
def test_a_decision_needs_only_what_it_asked_for_and_keeps_the_invariants(talk, seed):
    versions = Counter()
    for fields in mixed_talk(seed):
        event, context = talk.prepare(**fields)
        encoded, needs = perceive(event, context), ReadSet()
        add_reads(needs, encoded)
        decision = decide(talk.state, encoded, context)
        assert decide(loaded_for(needs, talk), encoded, context) == decision, fields
        for change in decision.changes:
            versions[change.record.id] += change.action in VERSION_ACTIONS
            assert change.record.version == versions[change.record.id], fields
            assert change.record.text.strip() and "\ue000" not in change.record.text + (
                change.record.key or ""
            )
        talk.apply(decision)
    records = talk.records.values()
    assert sorted(one.number for one in records) == list(range(1, len(records) + 1))
    assert set(Counter(one.key for one in records if one.key).values()) == {1}


@seeded
@given(
    st.lists(st.sampled_from(CITIES), min_size=1, max_size=8).flatmap(
        lambda homes: st.permutations(list(enumerate(homes)))
    )
)
def test_the_latest_home_wins_in_any_order_of_arrival(new_talk, statements):
    talk = new_talk()
    for day, city in statements:
        talk.say(f"I live in {city}", time=START - timedelta(days=30 - day))
    latest = max(statements)[1]
    assert talk.facts() == {"~user/home": latest}
    assert talk.turns() == [f"I live in {latest}"]


@seeded
@given(st.sampled_from(TEXTS))
def test_saying_it_again_adds_no_memory(new_talk, text):
    talk = new_talk().given(text)
    count = len(talk.records)
    assert len(talk.given(text, text).records) == count


@seeded
@given(
    st.lists(
        st.one_of(
            st.sampled_from([*TEXTS[::9], "\0", "<|endoftext|>", "{s}", "İ", "\ue000", "²"]),
            st.text(max_size=8),
        ),
        max_size=6,
    )
)
def test_any_text_is_decided_and_stored_as_it_was_said(new_talk, pieces):
    text = "".join(pieces)
    if text.strip():
        decision = new_talk().given("My router is the AX-10", "我住在上海").say(text)
        assert decision.status == "ignored" or decision.main.text == text or decision.main.reinforcements


@seeded
@given(
    st.lists(
        st.sampled_from(["word ", "3.14", ". ", "。", "汉字", "😀", "\n", "x" * 500, ", "]), max_size=400
    )
)
def test_splitting_drops_nothing(pieces):
    text = "".join(pieces) * 3
    parts = split(text)
    assert "".join(parts) == text
    assert all(0 < len(part.encode()) <= PART_BYTES for part in parts)
