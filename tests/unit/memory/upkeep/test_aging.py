from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from mnemolog.memory.commands.expire import DeleteExpired, Expire, Restore
from mnemolog.memory.commands.overviews import Fold, RefreshDerived, WriteOverview
from mnemolog.memory.commands.usage import Decay, RecordUse
from mnemolog.memory.upkeep.aging import aged, next_aging
from tests.unit.memory.conftest import World

DAY = 86_400


def test_a_memory_reinforced_after_it_was_chosen_is_not_expired(world):
    record = world.say(key="k", value="v", ttl=10)
    world.wait(seconds=8)
    world.say(key="k", value="v", ttl=10)
    world.wait(seconds=5)
    assert world.do(Expire(memory_ids=(record.id,), cause="lifetime")).status == "ignored"
    world.wait(seconds=10)
    assert world.do(DeleteExpired(memory_ids=(record.id,))).status == "ignored", "not before it is archived"
    assert world.do(Expire(memory_ids=(record.id,), cause="lifetime")).status == "applied"


def test_a_fact_outlives_the_deletion_of_its_expired_turn(world):
    turn = world.say("I live in Oslo")
    [fact] = world.state.derived_from(turn.id)
    world.do(Expire(memory_ids=(turn.id,), cause="quota"))
    world.wait(days=89)
    assert world.do(DeleteExpired(memory_ids=(turn.id,))).status == "ignored"
    world.wait(days=1)
    decision = world.do(DeleteExpired(memory_ids=(turn.id,)))
    assert world[turn] is None and world[fact].status == "active"
    assert {change.action for change in decision.redacts} == {"created", "expired"}


def test_restoring_brings_back_neither_an_outdated_value_nor_a_lapsed_one(world):
    outdated = world.say("I live in Oslo", ttl=DAY)
    world.say("I moved to Bergen")
    lapsed = world.say("The voucher is good this week", valid_until=world.now + timedelta(days=7))
    world.wait(days=731)
    world.do(Expire(memory_ids=(outdated.id, lapsed.id), cause="lifetime"))
    assert world.do(Restore(memory_id=outdated.id)).main.status == "superseded"
    assert world.do(Restore(memory_id=lapsed.id)).status == "rejected"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 200), min_size=1, max_size=8), st.floats(0, 1))
def test_aging_does_not_depend_on_how_often_upkeep_comes_by(gaps, importance):
    world = World()
    world.set(upkeep={"costs": {"dormant_after": 100 * DAY}})
    first, policy = world.say("The crane lifted the beam", importance=importance), world.policy.upkeep
    for gap in gaps:
        before, due = world[first], next_aging(world[first], policy, world.now)
        world.wait(days=gap)
        world.do(Decay(memory_ids=(first.id,)))
        assert world[first] == before or due <= world.now
        assert importance / 4 - 1e-4 <= world[first].importance <= before.importance + 1e-4
    once = aged(first, policy, world.now)
    assert (world[first].importance, world[first].forgetting) == (once.importance, once.forgetting)
    world.do(RecordUse(memory_ids=(first.id,)))
    assert (world[first].importance, world[first].forgetting) == (importance, None)
    assert (world[first].updated_at, world[first].expires_at) == (first.updated_at, first.expires_at)


def test_a_repeat_wakes_a_dormant_memory(world):
    world.set(upkeep={"costs": {"dormant_after": DAY}})
    record = world.say(key="k", value="v")
    world.wait(days=2)
    world.do(Decay(memory_ids=(record.id,)))
    assert not world[record].wants_vector
    assert world.say(key="k", value="v").wants_vector


def test_an_overview_ends_with_what_it_quotes_and_refuses_two_audiences(world):
    brief, long = world.say("The tiles came cracked", ttl=60), world.say("The plumber came late")
    private = world.say("The chandelier is a secret", visibility="agent")
    fields = {"key": "~overview/topic/kitchen", "by": "topic", "name": "kitchen", "details": (), "count": 2}
    assert world.do(WriteOverview(quoted=(long.id, private.id), **fields)).status == "rejected"
    overview = world.do(WriteOverview(quoted=(brief.id, long.id), **fields)).main
    assert overview.expires_at == brief.expires_at and not overview.wants_vector


def test_a_digest_keeps_turns_that_expired_and_drops_those_that_were_corrected(world):
    turns = [world.say("The ferry left from the north pier"), world.say("I live in Oslo")]
    digest = world.do(Fold(key="~digest/d", day="2026-03-01", turns=tuple(t.id for t in turns))).main
    world.say("I moved to Bergen")
    world.wait(days=2)
    world.do(Expire(memory_ids=(turns[0].id,), cause="lifetime"))
    world.do(RefreshDerived(memory_id=digest.id))
    assert world[turns[0]].forgetting == "budget"
    assert "ferry" in world[digest].text and "Oslo" not in world[digest].text
    assert world[digest].expires_at is None
