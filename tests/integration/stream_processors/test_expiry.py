"""Lifetimes, the archive, decay and the cost controls, on the real stack with a clock that moves."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from mnemolog import InvalidRequest, NotFound
from mnemolog.infra.wiring import Wiring
from mnemolog.sinks.postgres.upkeep_plans import LeaderLock
from tests.integration.rehearsal import Rehearsal

DAY = 86_400
QUIET = {"consolidation": {"overviews": False, "patterns": False}}


@pytest.fixture(scope="module")
def wiring(stack):
    with closing(Wiring(stack.settings)) as wiring:
        yield wiring


def test_stored_and_found_not_stored_and_not_found_expired_and_gone(stack, wiring, eventually):
    lifetimes = {"working": 7 * DAY, "episodic": 730 * DAY}
    with Rehearsal(stack, wiring, {"upkeep": QUIET, "perception": {"lifetimes": lifetimes}}) as t:
        admin, other = t.admin, t.client("other")
        task = t.say("ann", "Drafting the quarterly zeppelin report", kind="working")
        old = t.say("ann", "The kayak trip got rained out", time="2015-06-01T10:00:00Z")
        private = t.say("ann", "The harpsichord tuner came by", visibility="agent")
        t.say("ann", "Order 88213 is the replacement part")
        [anchor] = admin.memories(user_id="ann", filters={"expires_at": None, "key": {"$ne": None}}).memories
        assert admin.remember("hello!", user_id="ann").status == "ignored"
        assert task in t.found("ann", "zeppelin report", filters={"kind": "working"})
        assert t.first("ann", "kayak trip") == old, "an old chat does not expire on arrival"
        assert not any("hello" in m.text for m in admin.recall("hello", user_id="ann").memories)

        t.advance(days=729)
        assert task not in t.found("ann", "zeppelin report", filters={"kind": "working"})
        assert old in t.found("ann", "kayak trip")
        eventually(lambda: [m.id for m in admin.archived(user_id="ann").memories] == [task])

        t.advance(days=2)
        assert not {old, private} & set(t.found("ann", "kayak trip harpsichord")), "at once, with no sweep"
        eventually(lambda: {old, private} <= {m.id for m in admin.archived(user_id="ann").memories})
        assert private not in {m.id for m in other.archived(user_id="ann").memories}
        assert {m.forgetting for m in admin.archived(user_id="ann").memories} == {"lifetime"}
        files = [path for path in (stack.home / "archive").rglob("*") if t.subject("ann").id in str(path)]
        stored = b"".join(path.read_bytes() for path in files if path.is_file())
        assert stored and b"kayak" not in stored and b"admin" not in stored
        eventually(lambda: t.in_milvus("ann") == len(admin.memories(user_id="ann").memories))

        assert admin.unarchive(private).status == "active"
        assert next(iter(admin.audit(memory_id=private, kind="read"))).op == "get"
        assert t.first("ann", "harpsichord") == private
        with pytest.raises(InvalidRequest, match="not in the archive"):
            admin.unarchive(private)

        t.advance(days=91)
        eventually(lambda: wiring.archive.ids(t.subject("ann").id) == [])
        for id in (task, old):
            with pytest.raises(NotFound):
                admin.get(id)
        assert not t.sql(
            "SELECT 1 FROM changes WHERE memory_id = %s AND action <> 'deleted' AND sealed IS NOT NULL", old
        )
        assert admin.get(anchor.id).status == admin.get(private).status == "active"
        assert t.steps()["expired"] >= 3 and t.steps()["deleted"] >= 2
        assert "expired" in stack.cli("upkeep", "--days", 3000, env=t.environment).stdout


def test_nothing_expires_unasked_and_a_policy_covers_what_is_stored(stack, wiring, eventually):
    with Rehearsal(stack, wiring, {"upkeep": QUIET}) as t:
        admin = t.admin
        turn = t.say("gus", "Order 88213 came damaged and I am furious")
        state = admin.remember(user_id="gus", key="step", value="packing", kind="working").memory_id
        long = t.say("gus", "The lease runs for years", ttl=3_000 * DAY)
        t.advance(days=1_000)
        t.rest()
        assert {admin.get(id).status for id in (turn, state, long)} == {"active"}

        def limit(lifetime):
            policy = admin.change_policy({"perception": {"lifetimes": {"episodic": lifetime}}})
            return policy["change"]["expiring"]

        def days(id):
            memory = admin.get(id)
            return memory.expires_at and (memory.expires_at - memory.created_at).days

        assert limit(2_000 * DAY) == 0
        eventually(lambda: [days(id) for id in (turn, state, long)] == [2_000, None, 2_000])
        limit("forever")
        eventually(lambda: [days(id) for id in (turn, state, long)] == [None, None, 3_000])
        assert limit(30 * DAY) == 2
        eventually(lambda: {m.id for m in admin.archived(user_id="gus").memories} == {turn, long})
        assert admin.verify().ok


def test_records_of_the_first_release_lose_its_default_and_keep_a_writers_ttl(stack, wiring, eventually):
    with Rehearsal(stack, wiring, {"upkeep": QUIET}) as old, Rehearsal(stack, wiring, {"upkeep": QUIET}) as t:
        ids = [
            old.say("hal", "The ferry leaves from the north pier"),
            old.say("hal", "packing", key="step", kind="working"),
            old.say("hal", "taken", key="lock", kind="working", ttl=7 * DAY),
        ]
        lines = [json.loads(line) for line in old.admin.export(user_id="hal").splitlines()]
        events = [line for line in lines if line["type"] == "event"]
        for record in (change["record"] for line in events for change in line["changes"]):
            days = 7 if record.get("kind") == "working" else 730
            ends = datetime.fromisoformat(record.pop("renewed_at")) + timedelta(days=days)
            record |= {"ttl": days * DAY, "own_ttl": None, "stated": [], "expires_at": ends.isoformat()}
        t.admin.import_export("".join(json.dumps(line) + "\n" for line in lines).encode())

        eventually(lambda: [t.admin.get(id).expires_at is None for id in ids] == [True, True, False])
        t.advance(days=1_000)
        eventually(lambda: [m.id for m in t.admin.archived(user_id="hal").memories] == ids[2:])
        assert t.admin.verify().ok


def test_a_sweep_is_made_of_small_events_by_one_worker(stack, wiring, eventually):
    with Rehearsal(stack, wiring, {"upkeep": QUIET}) as t:
        events = [{"user_id": "bo", "key": f"step/{n}", "value": "x", "ttl": DAY} for n in range(250)]
        t.admin.send(events, wait=True)
        t.advance(days=8)
        eventually(lambda: len(wiring.archive.ids(t.subject("bo").id)) == 250)
        sizes = t.sql(
            "SELECT count(*) FROM log JOIN changes USING (subject, position)"
            " WHERE subject = %s AND op = 'expire' GROUP BY position ORDER BY 1",
            t.subject("bo").id,
        )
        assert sizes == [(50,), (100,), (100,)]
        rival = LeaderLock(wiring.database.url)
        assert not rival.acquire()
        rival.release()

        # Written again, a key goes on from its last version, and leaves the archive. So does a deleted one.
        first, second = t.admin.archived(user_id="bo", limit=2).memories
        assert t.admin.remember(user_id="bo", key=first.key, value="y").version == 2
        t.admin.delete(second.id)
        eventually(lambda: len(wiring.archive.ids(t.subject("bo").id)) == 248)
        subject = t.subject("bo")
        t.admin.erase(user_id="bo")
        eventually(lambda: wiring.archive.ids(subject.id) == [])


def test_unused_memories_fade_and_leave_milvus_until_a_keyword_finds_them(stack, wiring, eventually):
    with Rehearsal(stack, wiring, {"upkeep": QUIET | {"costs": {"dormant_after": 100 * DAY}}}) as t:
        admin = t.admin
        texts = (
            "The marzipan cake was for the party",
            "A heron nested by the pond",
            "The gutters got cleaned",
        )
        cake, heron, gutters = (t.say("cy", text, importance=0.8, ttl=730 * DAY) for text in texts)
        eventually(lambda: t.in_milvus("cy") == 3)
        ends = admin.get(cake).expires_at

        t.advance(days=181)
        eventually(lambda: t.in_milvus("cy") == 0)
        eventually(lambda: t.steps() == {"dormant": 3})
        assert {(m.importance, m.forgetting) for m in admin.memories(user_id="cy").memories} == {
            (0.4, "dormant")
        }

        recalled = admin.recall("marzipan", user_id="cy")
        assert recalled.memories[0].id == cake
        eventually(lambda: t.in_milvus("cy") == 1)
        woken = admin.get(cake)
        assert (woken.importance, woken.forgetting, woken.expires_at, woken.version) == (0.8, None, ends, 1)

        admin.feedback(admin.recall("heron", user_id="cy").id, used=[heron])
        used = admin.get(heron)
        assert used.importance > 0.8 and used.expires_at > ends + timedelta(days=180) and not used.forgetting
        assert admin.get(gutters).forgetting == "dormant"

        admin.set_policy({"upkeep": QUIET | {"decay": {"half_life": None}}}, replace=True)
        eventually(lambda: t.in_milvus("cy") == 3)
        assert admin.get(gutters).importance == 0.8


def test_past_the_quota_the_least_valuable_expire_first(stack, wiring, eventually):
    with Rehearsal(stack, wiring) as t:
        weights = {"violin": 0.9, "ladder": 0.1, "comet": 0.8, "teapot": 0.2, "glacier": 0.7}
        ids = {w: t.say("di", f"A long story about the {w}", importance=weights[w]) for w in weights}
        anchor = t.admin.remember(user_id="di", key="device", value="X1", type="entity_anchor", importance=0)
        t.rest()
        assert t.steps() == {}, "off by default"

        t.admin.set_policy({"upkeep": QUIET | {"costs": {"quota": 4}}})
        eventually(lambda: t.steps() == {"quota": 2})
        left = {m.id for m in t.admin.memories(user_id="di").memories}
        assert left == {ids["violin"], ids["comet"], ids["glacier"], anchor.memory_id}
        assert t.admin.get(ids["ladder"]).forgetting == "quota"


def test_past_the_daily_budget_turns_are_kept_briefly_and_folded(stack, wiring, eventually):
    with Rehearsal(stack, wiring, {"upkeep": QUIET | {"costs": {"daily_turns": 2}, "delete_after": 0}}) as t:
        admin, noon = t.admin, datetime.now(UTC).replace(hour=12, minute=0) - timedelta(days=1)
        said = (
            "We saw a walrus at the zoo",
            "The elevator smelled of paint",
            "Lunch was a lovely saffron risotto",
            "Crowds cheered at the velodrome",
        )
        ids = [t.say("ed", text, time=noon, session_id="s") for text in said]
        other_day = t.say(
            "ed", "A thunderstorm rattled the windows", time=noon - timedelta(days=1), session_id="s"
        )
        eventually(lambda: t.steps() == {"budget": 2})
        assert [admin.get(id).forgetting for id in (*ids, other_day)] == [
            None,
            None,
            "budget",
            "budget",
            None,
        ]
        [digest] = admin.overviews(user_id="ed", by="period", name=noon.date().isoformat())
        assert digest.folded and [line.memory_id for line in digest.lines] == ids[2:]

        t.advance(hours=25)
        eventually(lambda: t.steps().get("deleted") == 2)
        assert t.first("ed", "saffron risotto") == digest.id
        assert t.first("ed", "walrus") == ids[0]

        admin.erase(scope="session", user_id="ed", session_id="s", wait=True)
        assert admin.overviews(user_id="ed") == []


def test_a_tenant_turns_off_vector_search_and_the_reranker_with_no_restart(stack, wiring, eventually):
    with Rehearsal(stack, wiring) as t:
        t.say("flo", "The puppy chewed the sofa")
        eventually(lambda: t.in_milvus("flo") == 1)

        def steps(**options):
            return {
                step.name
                for step in t.admin.recall("dog", user_id="flo", explain=True, **options).trace.steps
            }

        assert "vectors" in steps()
        t.admin.set_policy({"recall": {"use_vectors": False, "use_reranker": False}})
        assert not {"embed", "vectors", "rerank"} & steps(rerank=True)
