"""Merges, notices, proposals and overviews, on the real stack with the real embedder."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from mnemolog import NotFound
from mnemolog.infra.wiring import Wiring
from tests.integration.rehearsal import Rehearsal


@pytest.fixture(scope="module")
def wiring(stack):
    with closing(Wiring(stack.settings)) as wiring:
        yield wiring


def test_facts_that_say_the_same_merge_and_those_that_conflict_are_flagged(stack, wiring, eventually):
    with Rehearsal(stack, wiring) as t:
        admin, other = t.admin, t.client("other")

        def fact(user, text, **fields):
            return t.say(user, text, kind="semantic", **fields)

        kept = fact("same", "The office wifi is slow", id="first")
        merged = fact("same", "The wifi in the office is really slow", id="second")
        fact("中文", "会议室的投影仪很暗"), fact("中文", "会议室投影仪非常暗")
        apart = [
            fact("apart", "Shelf 7301 holds the spare cables"),
            fact("apart", "Shelf 7302 holds the spare cables"),
            fact("apart", "The standup happens on Monday morning"),
            fact("apart", "The standup happens on Tuesday morning"),
            fact("apart", "The lobby printer is noisy"),
            fact("apart", "The printer in the lobby is really noisy", client=other, visibility="agent"),
        ]
        earlier = fact("denied", "The warehouse accepts weekend deliveries")
        later = fact("denied", "The warehouse does not accept weekend deliveries")
        eventually(lambda: t.steps().get("merged") == 2 and list(admin.reviews(user_id="denied")))
        t.rest()

        assert t.found("same", "office wifi") == [kept]
        assert admin.get(kept).sources == ["first", "second"]
        assert (admin.get(merged).forgetting, admin.get(merged).links) == ("merged", [kept])
        assert len(admin.memories(user_id="中文").memories) == 1
        assert {other.get(id).status for id in apart} == {"active"}
        admin.delete(kept)
        with pytest.raises(NotFound):
            admin.get(merged)

        [review] = list(admin.reviews(user_id="denied"))
        assert review.rule == "consolidation.contradiction"
        assert set(t.found("denied", "warehouse deliveries")) == {earlier, later}
        admin.approve(review.memory.id)
        assert t.found("denied", "warehouse deliveries") == [later]


def test_overviews_point_to_their_details_and_repeated_episodes_are_proposed(stack, wiring, eventually):
    with Rehearsal(stack, wiring) as t:
        admin, other = t.admin, t.client("other")
        start = datetime(2026, 3, 2, 9, tzinfo=UTC)
        swims = (
            "Had a swim before work today",
            "Had another swim before work",
            "A quick swim before work again",
        )
        swum = [t.say("ann", text, time=start + timedelta(days=n + 1)) for n, text in enumerate(swims)]
        said = (
            "tiles arrived cracked",
            "plumber came late",
            "cabinets look crooked",
            "oven needs a new socket",
        )
        kitchen = [
            t.say("ann", f"The {text}", time=start, entities=["kitchen"], speaker="Bo") for text in said
        ]
        kitchen.append(
            t.say("ann", "The budget for the worktop doubled", time=start, entities=["kitchen"], speaker="Bo")
        )
        t.say(
            "ann",
            "The surprise chandelier stays secret",
            other,
            time=start,
            entities=["kitchen"],
            visibility="agent",
        )
        stack.settle()
        assert admin.overviews(user_id="ann") == []

        t.advance(hours=1, minutes=1)
        t.rest()
        found = {(each.by, each.name): each for each in admin.overviews(user_id="ann")}
        assert set(found) == {
            ("period", "2026-03-02"),
            ("period", "2026-03"),
            ("person", "Bo"),
            ("topic", "kitchen"),
        }
        topic = found["topic", "kitchen"]
        assert (topic.details, topic.count) == (kitchen, 5)
        assert all(admin.get(line.memory_id).text in line.text for line in topic.lines)
        assert not any("chandelier" in each.text for each in found.values())
        ids = {each.id for each in found.values()}
        assert ids.isdisjoint(t.found("ann", "overview of the kitchen tiles", top_k=20))
        assert ids.isdisjoint(m.id for m in admin.memories(user_id="ann").memories)
        assert topic.id in t.found("ann", "kitchen", filters={"intent": "~overview"})

        [review] = list(admin.reviews(user_id="ann"))
        assert review.rule == "consolidation.pattern" and set(review.memory.links) == set(swum)
        assert review.memory.kind == "semantic" and review.memory.id not in t.found("ann", "swim")
        admin.reject(review.memory.id)

        # A reworded source leaves the overview, and a deleted one takes it along, both at once.
        admin.update(kitchen[0], text="The tiles arrived intact")
        assert "cracked" not in admin.overviews(user_id="ann", by="topic")[0].text
        eventually(lambda: "cracked" not in admin.get(topic.id).text)
        assert not any("cracked" in version.text for version in admin.history(topic.id))
        admin.delete(kitchen[1])
        assert not any("plumber" in each.text for each in admin.overviews(user_id="ann"))
        with pytest.raises(NotFound):
            admin.get(topic.id)

        t.say("ann", "One more swim before work", time=start + timedelta(days=9))
        stack.settle()
        t.advance(hours=1, minutes=1)
        t.rest()
        assert [each.name for each in admin.overviews(user_id="ann", by="period")] == ["2026-03"]
        assert list(admin.reviews(user_id="ann")) == [], "what a review rejected is not proposed again"
