from datetime import UTC

from mnemolog.schemas.record import FINDING
from mnemolog.stream_processors.upkeep.overviews import groups_of, profile_of
from tests.unit.memory.conftest import World
from tests.unit.memory.lineage.test_deletion import finding_of


def test_persons_and_topics_are_those_of_the_profile():
    world = World()
    hobbies = [world.say(text) for text in ("I keep bees", "I play the oboe")]
    for turn in hobbies:
        finding_of(world, turn, turn.text)
    for text in ("I am allergic to mango", "I have diabetes", "The soup was cold"):
        world.say(text)
    profile = profile_of(world.active(), "u", world.now)
    records = [record for record in world.active() if record.intent != FINDING]
    groups = {(one.by, one.name): one.members for one in groups_of(records, profile, UTC, 2)}
    assert groups["topic", "hobbies"] == hobbies
    assert [record.value for record in groups["topic", "health"]] == ["mango", "diabetes"]
    assert [name for by, name in groups if by == "person"] == ["user"]
