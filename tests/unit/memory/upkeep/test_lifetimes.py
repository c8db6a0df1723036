from datetime import timedelta

import msgspec
import pytest

from mnemolog.memory.commands.expire import ApplyLifetimes, Asked, DeleteExpired, Expire
from mnemolog.memory.commands.patch import PatchMemory
from mnemolog.memory.commands.rollback import RollBack, Undo
from mnemolog.schemas.record import FINDING, Change, Record
from mnemolog.schemas.writes import Patch

DAY = 86_400


def days(world, record):
    end = world[record].expires_at
    return end and round((end - record.created_at) / timedelta(days=1))


def stamp(world, record, days, **fields):
    """Leaves it as the first release stored it."""
    ends = record.created_at + timedelta(days=days)
    stored = msgspec.to_builtins(record) | {"ttl": days * DAY, "expires_at": ends} | fields
    old = {name: value for name, value in stored.items() if name not in ("own_ttl", "renewed_at", "stated")}
    world.state.evolve(Change("amended", msgspec.convert(old, Record)))
    return record


def apply(world, *records, **fields):
    return world.do(ApplyLifetimes(memory_ids=tuple(record.id for record in records), **fields))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"kind": "working", "key": "step"},
        {"kind": "semantic"},
        {"type": "entity_anchor"},
        {"type": "value_spike", "key": "drum/temp", "value": 96},
    ],
)
def test_nothing_lasting_expires_by_default(world, fields):
    assert world.say("The crane lifted the beam", **fields).expires_at is None


def test_the_notice_of_a_spike_lasts_a_day_and_its_reading_stays(world):
    reading = [world.say(key="drum/temp", value=value) for value in (60, 61, 60, 96)][-1]
    [notice] = world.state.derived_from(reading.id)
    assert (days(world, notice), reading.expires_at) == (1, None)


@pytest.mark.parametrize("before", [True, False])
def test_a_policy_is_a_cap_on_what_comes_and_on_what_is_stored(world, before):
    policy = {"lifetimes": {"episodic": 30 * DAY}}
    world.set(perception=policy if before else {})
    records = [
        world.say("The crane lifted the beam", time="2001-01-01T00:00:00Z"),
        world.say("Order 5821 came damaged and I am furious"),
        world.say("The lease is long", ttl=900 * DAY),
        world.say("The milk is fresh", ttl=2 * DAY),
        world.say("Order 77120 is the spare", kind="semantic"),
        world.say(key="plan", value="basic"),
    ]
    world.set(perception=policy)
    assert apply(world, *records).status == ("ignored" if before else "applied")
    assert [days(world, record) for record in records] == [30, 30, 30, 2, None, None]
    world.set()
    apply(world, *records)
    assert [days(world, record) for record in records] == [None, None, 900, 2, None, None]


def test_a_correction_keeps_no_words_longer_than_their_writer_asked(world):
    first = world.say("My router is the AX-10", ttl=2 * DAY)
    world.say("sorry, the AX-20")
    [revised] = [one for one in world.state.derived_from(first.id) if one.key is None]
    assert days(world, revised) == 2


def test_a_patch_lifts_the_writers_limit_and_not_the_policys(world):
    world.set(perception={"lifetimes": {"episodic": 30 * DAY}})
    turn = world.say("The milk is fresh", ttl=2 * DAY)
    world.do(PatchMemory(memory_id=turn.id, patch=Patch(ttl=None)))
    assert days(world, turn) == 30


@pytest.mark.parametrize("fields", [{"text": "I am allergic to sesame"}, {"key": "diet", "value": "vegan"}])
@pytest.mark.parametrize(
    ("first", "second", "left"),
    [(None, 2, None), (2, None, None), (9, 2, 9), (2, 9, 9)],
)
def test_a_repeat_never_shortens_a_life(world, fields, first, second, left):
    record = world.say(ttl=first and first * DAY, **fields)
    assert world.say(ttl=second and second * DAY, **fields).id == record.id
    assert {days(world, each) for each in (record, *world.state.derived_from(record.id))} == {left}


def test_nor_does_a_repeat_with_an_end_date(world):
    record = world.say("I am allergic to sesame")
    world.say("I am allergic to sesame", valid_until=world.now + timedelta(days=1))
    assert days(world, record) is None


def test_a_stamped_default_ends_nothing_and_a_writers_ttl_stays(world):
    turn = stamp(world, world.say("The crane lifted the beam"), 730)
    lock = stamp(world, world.say(key="lock", value="mine", kind="working"), 7)
    odd = stamp(world, world.say("The milk is fresh"), 3)
    world.wait(days=800)
    assert world.do(Expire(memory_ids=(turn.id,), cause="lifetime")).status == "ignored"
    apply(world, turn, lock, odd, asked={lock.id: Asked(ttl=7 * DAY)})
    assert [days(world, record) for record in (turn, lock, odd)] == [None, 7, 3]
    assert apply(world, turn, lock, odd).status == "ignored"


def test_what_only_a_stamped_default_had_archived_comes_back(world):
    state = world.say(key="step", value="packing", kind="working")
    stamp(world, state, 7, status="expired", mark=("lifetime", world.now))
    world.wait(days=200)
    assert world.do(DeleteExpired(memory_ids=(state.id,))).status == "ignored"
    apply(world, state)
    assert (world[state].status, world[state].expires_at) == ("active", None)


def test_what_a_rollback_withdrew_is_kept(world):
    record = world.say("The crane lifted the beam")
    undo = Undo(memory_id=record.id, last_seq=world.state.history(record.id)[-1].seq, to_seq=None)
    world.do(RollBack(undos=(undo,)))
    world.wait(days=900)
    assert world.do(DeleteExpired(memory_ids=(record.id,))).status == "ignored"
    assert world[record].status == "expired"


def test_a_finding_expires_and_lives_on_with_its_turn(world):
    turn = world.say("I keep bees", ttl=2 * DAY)
    fields = {"id": "f" * 32, "number": 9, "key": "~finding/1", "intent": FINDING, "origins": (turn.id,)}
    finding = msgspec.structs.replace(turn, **fields)
    world.state.evolve(Change("created", finding))
    for ttl in (9, None, 1):
        world.do(PatchMemory(memory_id=turn.id, patch=Patch(ttl=ttl and ttl * DAY)))
        apply(world, finding)
        assert days(world, finding) == ttl
