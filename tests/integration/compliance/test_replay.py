"""Replay from the Postgres log, the reconciler, and the log as it is published."""

import json
import threading
from dataclasses import replace

import pytest

from mnemolog.infra.wiring import build_cache
from mnemolog.sinks.postgres.log import LogEntry, read_published
from mnemolog.sinks.postgres.vectors import read_changed
from mnemolog.stream_processors.milvus_sink import vector_row
from tests.integration.auditing import Tenant, everything, random_history

USERS = ["ann", "bob", "李娜"]


@pytest.fixture
def tenant(stack):
    tenant = Tenant(stack)
    yield tenant
    tenant.close()


def indexed(tenant, user):
    return tenant.wiring.vector_index.versions(tenant.wiring.spaces.active().id, tenant.subject(user).id)


def test_replay_after_a_random_history_gives_the_same_digest(stack, tenant, eventually):
    assert {"applied", "conflict"} <= random_history(tenant, USERS, seed=1)
    stack.settle()
    ops = {entry.op for entry in tenant.admin.audit(kind="change")}
    assert ops >= {"event", "patch", "delete", "feedback", "end_session", "rollback"}
    before, scribe = tenant.admin.replay(dry_run=True), tenant.client("scribe")
    assert before.ok and before.differing == 0 and before.memories > 50
    seen = {user: everything(scribe, user) for user in USERS}
    versions = {user: {n: version for n, (version, _) in indexed(tenant, user).items()} for user in USERS}

    for user in USERS:
        tenant.sql("DELETE FROM memories WHERE subject = %s", tenant.subject(user).id)
        tenant.wiring.vector_index.purge(tenant.subject(user).id)
    assert not tenant.admin.replay(dry_run=True).ok
    after = json.loads(tenant.cli("replay", "--json").stdout)

    assert after["after_digest"] == after["log_digest"] == before.before_digest != after["before_digest"]
    assert after["differing"] == before.memories
    assert tenant.admin.replay(dry_run=True).before_digest == before.before_digest
    assert {user: everything(scribe, user) for user in USERS} == seen
    assert {u: {n: version for n, (version, _) in indexed(tenant, u).items()} for u in USERS} == versions
    assert tenant.admin.verify().ok


def test_one_users_changed_and_forged_rows_are_mended_and_recall_and_the_cache_follow(
    stack, tenant, eventually
):
    for user in ("ann", "bob"):
        tenant.admin.remember("The parcel is behind the greenhouse", user_id=user, session_id="s")
        tenant.admin.remember(user_id=user, key="colour", value="teal")
    stack.settle()
    ann, bob = (tenant.subject(user).id for user in ("ann", "bob"))
    tenant.sql("UPDATE memories SET terms = '', audience = '{}' WHERE subject IN (%s, %s)", ann, bob)
    tenant.sql("UPDATE memories SET id = gen_random_uuid() WHERE subject = %s AND key_hash IS NOT NULL", ann)
    cache = build_cache(tenant.wiring)
    cache.purge(ann)

    assert tenant.admin.replay(user_id="ann").ok
    assert "greenhouse" in tenant.admin.recall("where is the parcel", user_id="ann").context
    assert [memory.value for memory in tenant.admin.iter_memories(user_id="ann", key_prefix="colour")] == [
        "teal"
    ]
    eventually(lambda: cache.keys_of(ann))
    assert not tenant.admin.replay(user_id="bob", dry_run=True).ok
    assert tenant.admin.replay().ok


@pytest.mark.parametrize(("part", "count"), [("sinks", 1), ("embed", 1), ("embed", 40)])
def test_a_damaged_row_holds_up_only_its_own_user_until_a_replay(stack, tenant, eventually, part, count):
    with stack.stopped(part):
        tenant.admin.send([{"user_id": "ann", "key": f"k{n}", "value": n} for n in range(count)], wait=True)
        tenant.admin.remember(user_id="bob", key="colour", value="teal")
        ann = tenant.subject("ann").id
        if part == "sinks":
            eventually(lambda: tenant.sql("SELECT 1 FROM vectors WHERE subject = %s", ann))
        tenant.sql("UPDATE memories SET sealed = 'x' WHERE subject = %s AND number = %s", ann, count)
    log = stack.home / f"logs/{part}.log"
    eventually(lambda: f"aside: a row of subject {ann}" in log.read_text())
    eventually(lambda: not stack.status()["parts"]["memories"]["healthy"])
    eventually(lambda: indexed(tenant, "bob"))
    assert tenant.admin.replay(user_id="ann").ok
    stack.settle()
    assert len(indexed(tenant, "ann")) == count


def test_replay_refuses_a_damaged_chain_and_leaves_its_memories(tenant):
    tenant.admin.send([{"user_id": "ann", "key": f"k{n}", "value": n} for n in range(3)], wait=True)
    with tenant.tampered(
        tenant.subject("ann").id, "DELETE FROM changes WHERE subject = %(s)s AND position = 2"
    ):
        found = tenant.admin.replay()
        assert [(each.kind, each.position) for each in found.damage] == [("dropped", 2)] and not found.ok
        assert len(list(tenant.admin.iter_memories(user_id="ann"))) == 3


def test_replay_beside_live_writes_loses_none(tenant):
    writer, stop, sent = tenant.client("scribe"), threading.Event(), []

    def write():
        while not stop.is_set():
            event = {
                "user_id": "ann",
                "key": f"k{len(sent) % 5}",
                "value": f"v{len(sent)}",
                "kind": "working",
            }
            sent.append(writer.remember(**event).status)

    writer.send(
        [{"user_id": "ann", "key": f"still/{n}", "value": n, "kind": "working"} for n in range(300)],
        wait=True,
    )
    thread, ann = threading.Thread(target=write), tenant.subject("ann").id
    thread.start()
    try:
        for _ in range(8):
            tenant.sql("UPDATE memories SET terms = '' WHERE subject = %s", ann)
            assert tenant.admin.replay(user_id="ann").ok
    finally:
        stop.set()
        thread.join()
    assert set(sent) == {"applied"} and len(sent) > 5
    assert sum(memory.version for memory in writer.iter_memories(user_id="ann", key_prefix="k")) == len(sent)
    assert tenant.admin.replay(dry_run=True).differing == 0


def test_replay_undoes_no_erasure_and_no_deletion(stack, tenant):
    tenant.admin.remember("My locker code word is marzipan", user_id="ann")
    gone = tenant.admin.remember("The spare key is under the gnome", user_id="bob").memory_id
    kept = tenant.admin.remember("The bins go out on Monday", user_id="bob").memory_id
    stack.settle()
    ann, bob, space = tenant.subject("ann").id, tenant.subject("bob").id, tenant.wiring.spaces.active().id
    tenant.admin.delete(gone)
    assert tenant.admin.erase(user_id="ann").status == "purged"
    tenant.sql("DELETE FROM memories WHERE subject = %s", bob)

    assert tenant.admin.replay().ok
    stack.settle()
    assert tenant.sql("SELECT count(*) FROM memories WHERE subject = %s", ann) == [(0,)]
    assert tenant.wiring.vector_index.versions(space, ann) == {}
    assert tenant.admin.recall("locker code word", user_id="ann").memories == []
    ids = [memory.id for memory in tenant.admin.iter_memories(user_id="bob")]
    assert kept in ids and gone not in ids


def test_the_reconciler_reports_and_repairs_each_kind_of_difference(stack, tenant):
    tenant.admin.send(
        [{"user_id": "ann", "key": f"k{n}", "text": f"note {n}", "value": n} for n in range(5)], wait=True
    )
    stack.settle()
    assert tenant.admin.reconcile().differences == 0
    subject, index, space = tenant.subject("ann"), tenant.wiring.vector_index, tenant.wiring.spaces.active()
    whole = indexed(tenant, "ann")
    with tenant.wiring.database.connection() as connection:
        changes = read_changed(connection, space, {subject: 0}, 100)[subject]
    rows = [vector_row(subject, each) for each in changes.present]
    with stack.stopped("sinks"):  # or its own reconciler may get there first
        index.delete(space.id, subject.id, [rows[0].number])
        index.upsert(space.id, {subject: [replace(rows[1], version=7), replace(rows[2], number=999)]})
        tenant.sql("DELETE FROM vectors WHERE subject = %s AND number = %s", subject.id, rows[3].number)

        looked = tenant.cli("reconcile", "--dry-run", "--json", check=False)
        counts = {"missing": 1, "stale": 1, "extra": 2, "unembedded": 1}
        assert looked.returncode == 1 and json.loads(looked.stdout).items() >= counts.items()
        assert tenant.admin.reconcile().model_dump(include=set(counts)) == counts
    stack.settle()
    assert indexed(tenant, "ann") == whole
    assert tenant.admin.reconcile().differences == 0


def test_the_published_log_has_every_entry_sealed_even_one_wider_than_a_record(tenant, eventually):
    kafka = tenant.wiring.stores.kafka
    starts = kafka.offsets(kafka.topics.log)
    wide = {"user_id": "ann", "key": "wide", "value": "marzipan " * 45_000, "kind": "working"}
    outcomes = tenant.admin.send([wide, {"user_id": "ann", "text": "I like marzipan"}], wait=True)
    assert [outcome.status for outcome in outcomes] == ["applied"] * 2
    ann = tenant.subject("ann").id
    logged = tenant.sql("SELECT position, hash FROM log WHERE subject = %s ORDER BY position", ann)

    def published():
        ends = kafka.offsets(kafka.topics.log)
        values = [r.value for p in ends for r in kafka.read(kafka.topics.log, p, starts[p], ends[p])]
        entries = [e for e in read_published(values) if isinstance(e, LogEntry) and e.row.subject == ann]
        assert [(entry.row.position, entry.row.hash) for entry in entries][: len(logged)] == logged
        return values, entries

    values, entries = eventually(published)
    assert 600_000 < max(map(len, values)) < 800_000
    assert "marzipan" not in repr(entries)
    [(terms,)] = tenant.sql("SELECT terms FROM memories WHERE subject = %s AND number = 1", ann)
    assert repr(terms[:8])[2:-1] not in repr(entries)
