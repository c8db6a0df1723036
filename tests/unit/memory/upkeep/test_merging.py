import pytest
from msgspec.structs import replace

from mnemolog.memory.commands.consolidate import FlagContradiction, Merge, conflict_between
from mnemolog.memory.commands.overviews import RefreshDerived

ONE, OTHER = "The office wifi is slow", "The wifi in the office is really slow"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"visibility": "agent"}),
        ({"visibility": "agent"}, {"visibility": "agent", "agent": "other"}),
        (
            {"visibility": "shared", "shared_with": ["a"]},
            {"visibility": "shared", "shared_with": ["a"], "agent": "b"},
        ),
        ({"speaker": "Ann"}, {"speaker": "Bo"}),
        ({"key": "a"}, {"key": "b"}),
        ({}, {"key": "b"}),
        ({"metadata": {"site": 1}}, {"metadata": {"site": 2}}),
        ({}, {"valid_until": "2027-01-01T00:00:00Z"}),
        ({"kind": "episodic"}, {"kind": "episodic"}),
    ],
)
def test_the_same_words_stay_apart_in_another_setting(world, first, second):
    pair = world.say(ONE, **{"kind": "semantic"} | first), world.say(OTHER, **{"kind": "semantic"} | second)
    assert pair[0].id != pair[1].id
    assert world.do(Merge(pair=(pair[0].id, pair[1].id))).changes == ()


def test_the_more_trusted_is_kept_with_both_sources_and_the_longer_life(world):
    guess = world.say(ONE, kind="semantic", source="tool", id="a")
    known = world.say(OTHER, kind="semantic", source="verified", id="b", ttl=60)
    kept = world.do(Merge(pair=(guess.id, known.id))).main
    assert (kept.id, kept.sources, kept.expires_at) == (known.id, ("b", "a"), guess.expires_at)
    assert world[guess].status == "superseded"
    assert world.do(Merge(pair=(guess.id, known.id))).changes == ()


def test_facts_conflict_although_the_reader_has_linked_them(world):
    old = world.say("The depot accepts pallets", kind="semantic")
    new = world.say("The depot does not accept pallets", kind="semantic")
    assert conflict_between(old, replace(new, links=(old.id,), corrects=(old.id,))) == "negation"


def test_a_notice_hides_nothing_and_goes_when_a_side_does(world):
    old = world.say("The depot accepts pallets", kind="semantic", ttl=60)
    new = world.say("The depot does not accept pallets", kind="semantic")
    notice = world.do(FlagContradiction(pair=(new.id, old.id))).main
    assert (notice.status, notice.hold.against) == ("pending", (old.id,))
    assert world[old].status == world[new].status == "active"
    assert world.do(RefreshDerived(memory_id=notice.id)).changes == ()
    world.wait(minutes=2)
    world.do(RefreshDerived(memory_id=notice.id))
    assert world[notice] is None
