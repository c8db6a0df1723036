"""Damaged stores and failing workers: the status names them, nobody else waits, and they heal."""

import json
import shutil
import signal
import subprocess
from contextlib import closing

import pytest

from mnemolog import MnemologError, ServiceUnavailable
from mnemolog.infra.stack.home import Home
from mnemolog.infra.wiring import build_cache
from mnemolog.sinks.postgres.faults import note_refill
from mnemolog.sinks.postgres.rows import session_hash
from mnemolog.sinks.postgres.subjects import lock_subjects, rewind_cursors, touch_subjects
from tests.integration.auditing import Tenant, superuser
from tests.integration.harness import COMMAND, Stack, eventually


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("healing") / "home", {"MNEMOLOG_CONNECT_POLL_SECONDS": "0.05"})
    try:
        stack.start()
        yield stack
    finally:
        stack.stop()
        shutil.rmtree(stack.home)


@pytest.fixture
def tenant(stack):
    with closing(Tenant(stack)) as tenant:
        for user in ("ann", "bob", "eve"):
            tenant.admin.remember("The boiler is leaking", user_id=user, session_id="s")
        stack.settle()
        yield tenant
    stack.await_health()


@pytest.fixture
def cache(tenant):
    with closing(build_cache(tenant.wiring)) as cache:
        yield cache


def is_cached(tenant, cache, user):
    """By Valkey's own answer, since a read through `cache` would start the healing."""
    subject = tenant.subject(user)
    [(seq,)] = tenant.sql("SELECT memory_seq FROM subjects WHERE id = %s", subject.id)
    entry = cache.client.pipeline().hgetall(cache.key(subject.id)).execute(raise_on_error=False)[0]
    turns = isinstance(entry, dict) and entry.get(b"seq") == b"%d" % seq
    return turns and len(entry.get(session_hash(subject, "s").hex().encode(), b"")) > 100


def cause(stack, part):
    def named():
        found = stack.status()["cause"] or ""
        assert found.startswith(part), found
        return found

    return eventually(named, 60)


def first_finding(stack):
    done = stack.cli("doctor", "--json", check=False)
    assert done.returncode == 1
    return json.loads(done.stdout)["findings"][0]


def test_an_empty_valkey_is_filled_again(tenant, cache):
    cache.client.flushall()
    eventually(lambda: all(is_cached(tenant, cache, user) for user in ("ann", "bob", "eve")))


DAMAGES = {
    "another type": lambda client, key, _: client.set(key, "x"),
    "no seq": lambda client, key, _: client.hset(key, "seq", "x"),
    "no turns": lambda client, key, field: client.hset(key, field, b"\xc1"),
    "changed turns": lambda client, key, field: client.hset(
        key, field, client.hget(key, field)[:-4] + b"xxxx"
    ),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_of_valkey_changes_no_answer_and_is_written_again(tenant, cache, damage):
    eventually(lambda: is_cached(tenant, cache, "ann") and is_cached(tenant, cache, "eve"))
    places = {u: (cache.key((s := tenant.subject(u)).id), session_hash(s, "s").hex()) for u in ("ann", "eve")}
    whole = cache.client.hget(*places["ann"])
    for place in places.values():
        DAMAGES[damage](cache.client, *place)
    assert tenant.admin.erase(user_id="eve").status == "purged"
    answer = tenant.admin.recall("What did I just say?", user_id="ann", session_id="s")
    assert (answer.memories[0].text, answer.degraded) == ("The boiler is leaking", [])
    eventually(lambda: is_cached(tenant, cache, "ann") and cache.client.hget(*places["ann"]) == whole)


@pytest.mark.parametrize(
    "damage", [DAMAGES["another type"], lambda client, key, _: client.hset(key, "seq", "1e30")]
)
def test_the_sink_writes_over_a_damaged_entry(tenant, cache, damage):
    damage(cache.client, cache.key(tenant.subject("ann").id), None)
    tenant.admin.remember("The bus was late", user_id="ann", session_id="s")
    eventually(lambda: is_cached(tenant, cache, "ann"))


def test_a_damaged_session_state_counts_as_one_that_has_run_out(tenant, cache):
    where = {"user_id": "ann", "session_id": "s"}
    tenant.admin.set_session_state({"mood": "calm"}, **where)
    [key] = (key for key in cache.keys_of(tenant.subject("ann").id) if b"mood" in key)
    for damage in (lambda: cache.client.set(key, "x"), lambda: cache.client.lpush(key, "x")):
        cache.client.delete(key)
        damage()
        assert tenant.admin.session_state(**where) == {}
        assert b"boiler" in tenant.admin.export(user_id="ann")


def test_a_memory_that_does_not_open_is_named_until_a_replay(stack, tenant):
    ann = tenant.subject("ann").id
    tenant.sql("UPDATE memories SET sealed = 'x' WHERE subject = %s", ann)
    with pytest.raises(MnemologError, match="mnemolog replay"):
        tenant.admin.memories(user_id="ann")
    assert "1 user(s)" in cause(stack, "memories") and ann in first_finding(stack)["detail"]
    assert stack.cli("status", check=False).stdout.startswith("Not healthy. memories")
    assert tenant.admin.replay(user_id="ann").ok
    assert "boiler" in tenant.admin.recall("boiler", user_id="ann").context


@pytest.mark.parametrize(
    ("damage", "needs_replay"),
    [("vectors SET sealed = 'x'", False), ("memories SET time = 'infinity', sealed = 'x'", True)],
)
def test_a_bad_row_stops_no_sink_and_no_erasure(stack, tenant, damage, needs_replay):
    ann, bob = (tenant.subject(user).id for user in ("ann", "bob"))
    with stack.stopped("sinks"):
        for user in ("ann", "bob"):
            tenant.admin.remember(user_id=user, key="colour", value="teal")
        eventually(
            lambda: len(tenant.sql("SELECT 1 FROM vectors WHERE subject IN (%s, %s)", ann, bob)) == 4, 120
        )
        tenant.sql(f"UPDATE {damage} WHERE subject = %s", ann)
    index, space = tenant.wiring.vector_index, tenant.wiring.spaces.active().id
    eventually(lambda: len(index.versions(space, bob)) == 2)
    assert tenant.admin.erase(user_id="eve").status == "purged"
    if needs_replay:
        cause(stack, "memories")
        assert tenant.admin.replay(user_id="ann").ok
    stack.settle()
    assert len(index.versions(space, ann)) == 2


def test_a_lost_milvus_is_a_fault_until_it_is_full_again(stack, tenant):
    with stack.stopped("sinks", "milvus"):
        shutil.rmtree(stack.home / "milvus/data")
        Home(stack.home).stop_marker("milvus").unlink()
        eventually(lambda: "has lost its rows" in (stack.status()["parts"]["vectors"]["detail"] or ""), 60)
        assert "No worker runs milvus" in cause(stack, "workers")
    stack.await_health()
    assert tenant.admin.reconcile(dry_run=True).differences == 0
    assert tenant.wiring.vector_index.versions(tenant.wiring.spaces.active().id, tenant.subject("ann").id)


def test_a_user_whom_milvus_has_yet_to_get_again_is_answered_from_postgres(stack, tenant):
    ann, space = tenant.subject("ann").id, tenant.wiring.spaces.active()

    def asked(user):
        answer = tenant.admin.recall("heating trouble", user_id=user, cache=False)
        return [memory.text for memory in answer.memories], answer.degraded

    with stack.stopped("sinks"):
        with tenant.wiring.database.transaction() as connection:
            touch_subjects(connection, [ann])
            rewind_cursors(connection, [space.milvus_follower], [ann])
            note_refill(connection, [ann])
        tenant.wiring.vector_index.purge(ann)
        assert asked("ann") == (["The boiler is leaking"], ["milvus"])
        assert asked("bob") == (["The boiler is leaking"], [])
    stack.settle()
    assert asked("ann") == (["The boiler is leaking"], [])


def test_a_cached_user_is_answered_while_milvus_is_paused(stack, tenant):
    def asked():
        answer = tenant.admin.recall("boiler", user_id="ann", explain=True, timeout=60)
        assert "leaking" in answer.context
        return {step.name: step.source for step in answer.trace.steps}["vectors"], answer.degraded

    eventually(lambda: asked() == ("process", []))
    milvus = stack.state.parts["milvus"].process
    milvus.send(signal.SIGSTOP)
    try:
        assert asked() == ("process", [])  # before its ping has run out
        eventually(lambda: asked() == ("process", ["milvus"]))
    finally:
        milvus.send(signal.SIGCONT)


def test_a_worker_that_froze_in_a_copy_loses_its_locks(stack, tenant):
    with pytest.raises(ServiceUnavailable), tenant.wiring.database.transaction() as connection:
        lock_subjects(connection, {tenant.subject("ann").id: "any"})
        with connection.cursor().copy("COPY payloads FROM STDIN"):
            tenant.admin.send([{"user_id": "ann", "key": "colour", "value": "teal"}])
            stack.settle(60)
    assert [each.value for each in tenant.admin.memories(user_id="ann", key="colour").memories] == ["teal"]


def test_a_worker_that_keeps_failing_is_named(stack, tenant):
    tenant.sql("ALTER TABLE payloads RENAME TO away")
    try:
        tenant.admin.send([{"user_id": "ann", "key": "colour", "value": "teal"}])
        assert "ingest keeps failing: UndefinedTable" in cause(stack, "workers")
        assert first_finding(stack)["detail"].startswith("ingest keeps failing")
    finally:
        tenant.sql("ALTER TABLE away RENAME TO payloads")
    stack.settle()
    assert [each.value for each in tenant.admin.memories(user_id="ann", key="colour").memories] == ["teal"]


def test_an_interrupted_backup_leaves_nothing_in_the_way_of_the_next(stack, tenant, tmp_path):
    folder = tmp_path / "backup"
    with superuser(stack) as postgres, postgres.transaction():
        postgres.execute("LOCK reads")  # so that it stands still, with the earlier tables written
        with subprocess.Popen([*COMMAND, "backup", folder], env=stack.env) as backup:
            try:
                eventually(lambda: any(folder.glob("reads*")), 60)
            finally:
                backup.send_signal(signal.SIGINT)
    assert backup.returncode != 0 and list(folder.iterdir()) == []
    stack.cli("backup", folder)
