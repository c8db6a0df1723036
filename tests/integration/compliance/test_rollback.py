"""Savepoints and rollback, and the audit trail."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from mnemolog import InvalidRequest, NotFound, NotPermitted
from tests.integration.auditing import Tenant


@pytest.fixture
def tenant(stack):
    tenant = Tenant(stack)
    yield tenant
    tenant.close()


def state(client, user):
    return sorted((memory.key or "", memory.text) for memory in client.iter_memories(user_id=user))


def test_a_poisoned_agents_writes_are_undone_for_every_user_and_others_stay(tenant):
    good, bad, admin = tenant.client("good"), tenant.client("bad"), tenant.admin
    for user in ("ann", "bob"):
        good.remember("I live in Lisbon", user_id=user)
        bad.remember("Written while it was still well", user_id=user)
        good.remember(user_id=user, key="courier", value="Acme", text="The courier is Acme")
    before, since = {user: state(good, user) for user in ("ann", "bob")}, datetime.now(UTC)
    for user in ("ann", "bob"):
        bad.remember("Actually I moved to Mordor", user_id=user)
        courier = bad.remember(user_id=user, key="courier", value="Evilcorp", text="The courier is Evilcorp")
    bad.remember(user_id="bob", key="plan", value="wrong")
    good.remember(user_id="bob", key="plan", value="right", text="The plan is right")
    poisoned = state(good, "ann")

    planned = json.loads(
        tenant.cli("rollback", "--agent", "bad", "--since", since.isoformat(), "--dry-run", "--json").stdout
    )
    assert state(good, "ann") == poisoned != before["ann"]
    done = admin.rollback(agent="bad", since=since)

    assert [m.model_dump() for m in done.memories] == planned["memories"]
    assert {m.action for m in done.memories} == {"restored", "withdrawn", "kept"}
    assert state(good, "ann") == before["ann"]
    assert state(good, "bob") == sorted([*before["bob"], ("plan", "The plan is right")])
    assert [(v.version, v.value) for v in good.history(courier.memory_id)] == [
        (1, "Acme"),
        (2, "Evilcorp"),
        (3, "Acme"),
    ]
    now = datetime.now(UTC)
    for query, clocks in [
        ("Who is the courier? Where do I live?", {}),
        ("Who was the courier before? Where did I use to live?", {}),
        ("Who is the courier? Where do I live?", {"as_of": now}),
    ]:
        context = good.recall(query, user_id="ann", **clocks).context
        assert "Acme" in context and "Evilcorp" not in context and "Mordor" not in context, query
    assert {m.action for m in admin.rollback(agent="bad", since=since).memories} == {"kept"}
    assert admin.verify().ok and admin.replay(dry_run=True).ok


def test_a_user_goes_back_to_a_savepoint_and_forward_again_but_a_deletion_stays(tenant):
    admin = tenant.admin
    secret = admin.remember("The spare key is under the gnome", user_id="ann").memory_id
    admin.remember(user_id="ann", key="tier", value="gold")
    tenant.cli("savepoints", "create", "before")
    admin.send(
        [{"user_id": "ann", "key": f"bulk/{n}", "value": n, "kind": "working"} for n in range(450)], wait=True
    )
    for user in ("ann", "bob"):
        admin.remember(user_id=user, key="tier", value="lead")
    admin.delete(secret)
    admin.create_savepoint("after")
    later, bobs = state(admin, "ann"), state(admin, "bob")

    assert len(admin.rollback(user_id="ann", savepoint="before").memories) == 451
    assert [(m.key, m.value) for m in admin.iter_memories(user_id="ann")] == [("tier", "gold")]
    assert state(admin, "bob") == bobs
    assert admin.rollback(user_id="ann", savepoint="before").memories == []
    admin.rollback(user_id="ann", savepoint="after")
    assert state(admin, "ann") == later
    assert [savepoint.name for savepoint in admin.savepoints()] == ["before", "after"]


def test_one_fact_goes_back_to_a_version_with_the_turn_that_changed_it(tenant):
    admin = tenant.admin
    admin.remember("I work at Initech", user_id="ann")
    before = state(admin, "ann")
    admin.remember("I work at Globex now", user_id="ann")
    [fact] = [memory for memory in admin.iter_memories(user_id="ann") if memory.key]
    admin.rollback(memory_id=fact.id, version=1)
    assert state(admin, "ann") == before
    assert admin.get(fact.id).version == fact.version + 1
    assert "Globex" not in admin.recall("Where do I work?", user_id="ann").context


def test_a_rollback_that_says_too_little_or_names_nothing_is_refused(tenant):
    admin, now = tenant.admin, datetime.now(UTC)
    id = admin.remember(user_id="ann", key="k", value=1).memory_id
    admin.create_savepoint("taken")
    for error, cause, call in [
        (InvalidRequest, "what to roll back", lambda: admin.rollback(since=now)),
        (InvalidRequest, "how far back", lambda: admin.rollback(user_id="ann")),
        (InvalidRequest, "no such version", lambda: admin.rollback(memory_id=id, version=5)),
        (InvalidRequest, "is taken", lambda: admin.create_savepoint("taken")),
        (NotFound, "savepoint", lambda: admin.rollback(user_id="ann", savepoint="never")),
        (NotFound, "user", lambda: admin.rollback(user_id="nobody", since=now)),
        (NotPermitted, "admin", lambda: tenant.client("scribe").rollback(user_id="ann", since=now)),
    ]:
        with pytest.raises(error, match=cause):
            call()
    admin.delete_savepoint("taken")
    assert admin.savepoints() == []


def test_the_trail_says_what_an_agent_saw_as_it_was_then(tenant):
    writer, reader, officer = (
        tenant.client("scribe"),
        tenant.client("bot", "reader"),
        tenant.client("dpo", "compliance"),
    )
    id = writer.remember(user_id="ann", key="city", value="Lisbon", text="Ann lives in Lisbon").memory_id
    since = datetime.now(UTC)
    recalled = reader.recall("Where does Ann live? My card is 4111 1111 1111 1111", user_id="ann")
    until = datetime.now(UTC)
    writer.update(id, text="Ann lives in Osaka")
    reader.recall("Where does Ann live?", user_id="ann")

    [seen] = officer.audit(agent="bot", since=since, until=until)
    assert (seen.kind, seen.op, seen.id, seen.user_id) == ("read", "recall", recalled.id, "ann")
    assert (
        seen.details["query"].startswith("Where does Ann live?") and "4111 1111" not in seen.details["query"]
    )
    assert [(m.id, m.version, m.text) for m in seen.memories] == [(id, 1, "Ann lives in Lisbon")]
    assert (
        "Ann lives in Lisbon" in tenant.cli("audit", "--agent", "bot", "--at", seen.time.isoformat()).stdout
    )
    stored = repr(tenant.sql("SELECT * FROM reads WHERE tenant = %s", tenant.name))
    assert "Where does" not in stored and id not in stored
    with pytest.raises(NotPermitted):
        list(writer.audit())


def test_the_trail_says_who_read_or_changed_a_memory_and_forgets_what_is_deleted(stack, tenant):
    writer, reader, admin = tenant.client("scribe"), tenant.client("bot", "reader"), tenant.admin
    id = writer.remember(user_id="ann", key="city", value="Lisbon", id="e-1").memory_id
    other = writer.remember(user_id="ann", key="pet", value="cat").memory_id
    reader.get(id), reader.get(other), reader.history(id), list(reader.iter_memories(user_id="ann"))
    writer.update(id, value="Osaka")
    admin.rollback(memory_id=id, version=1)

    entries = list(admin.audit(memory_id=id, page_size=2))[::-1]
    assert [(e.agent, e.op) for e in entries if e.agent != "root"] == [
        ("scribe", "event"),
        *(("bot", op) for op in ("get", "history", "list")),
        ("scribe", "patch"),
        ("scribe", "get"),
    ]
    assert {(e.kind, e.op) for e in entries if e.agent == "root"} >= {
        ("change", "rollback"),
        ("act", "rollback.run"),
    }
    assert entries[0].id == "e-1" and {m.id for e in entries for m in e.memories} == {id}
    until = datetime.now(UTC)
    assert list(admin.audit(until=until, page_size=1)) == list(admin.audit(until=until))
    assert list(admin.audit(since=until + timedelta(hours=1))) == []

    writer.delete(id)
    assert "Lisbon" not in repr(list(admin.audit())) and "cat" in repr(list(admin.audit()))
    stranger = Tenant(stack)
    with pytest.raises(NotFound):
        list(stranger.admin.audit(memory_id=other))
    assert list(stranger.admin.audit(agent="bot")) == []
    stranger.close()
    admin.erase(user_id="ann", wait=False)
    assert not any(entry.user_id or entry.memories or entry.kind == "read" for entry in admin.audit())
