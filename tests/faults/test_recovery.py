"""Losing Postgres, the replication slot and the whole host. Each test has a home of its own."""

import json
import re
import shutil

import pytest
from confluent_kafka import TopicPartition

from mnemolog import Client, NotFound, Producer
from mnemolog.compliance.recovery.positions import note_marks
from mnemolog.compliance.recovery.trim import trim_events
from mnemolog.schemas.envelope import EVENTS_TYPE
from mnemolog.schemas.integrity import Checkpoint
from mnemolog.schemas.topics import cloud_event
from mnemolog.sinks.keyring.mirror import Mirror
from mnemolog.sinks.postgres.log import LogEntry, read_published
from tests.integration.auditing import Tenant, everything, random_history, superuser
from tests.integration.harness import Stack, eventually
from tests.integration.rehearsal import rest

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def homes(tmp_path):
    made = []

    def home(name, **env):
        made.append(Stack(tmp_path / name, {f"MNEMOLOG_{key.upper()}": str(v) for key, v in env.items()}))
        return made[-1]

    yield home
    for stack in made:
        stack.stop()
        for data in ("kafka", "postgres", "milvus"):
            shutil.rmtree(stack.home / data, ignore_errors=True)


def holds_nothing_of(tenant, user, subject):
    for table in ("payloads", "changes", "memories", "vectors", "reads"):
        assert tenant.sql(f"SELECT count(*) FROM {table} WHERE subject = %s", subject) == [(0,)], table
    assert tenant.wiring.keyring.store.get(f"subjects/{subject}") is None
    assert tenant.wiring.vector_index.versions(tenant.wiring.spaces.active().id, subject) == {}
    assert tenant.admin.recall("marzipan", user_id=user).memories == []


@pytest.mark.not_in_ci
def test_a_lost_postgres_is_rebuilt_from_kafka(homes):
    stack = homes("home")
    stack.start()
    tenant = Tenant(stack)
    random_history(tenant, ["ann", "bob"], seed=2, rounds=4)
    tenant.admin.remember("I like marzipan", user_id="eve")
    tenant.admin.set_policy({"guard": {"strict_lane": False}})
    eve = tenant.subject("eve").id
    tenant.admin.erase(user_id="eve")
    stack.settle()
    stack.stop("ingest")
    digests = {user: tenant.admin.replay(user_id=user, dry_run=True).log_digest for user in ("ann", "bob")}
    seen, checkpoint = everything(tenant.admin, "ann"), tenant.admin.checkpoint()
    assert tenant.admin.send([{"user_id": "cy", "text": "Acknowledged, not decided"}])[0].status == "accepted"
    stack.stop()
    shutil.rmtree(stack.home / "postgres")

    assert "replay --from kafka" in stack.cli("up", "--detach", check=False).stderr
    report = json.loads(stack.cli("replay", "--from", "kafka", "--json").stdout)
    stack.start()
    tenant.reconnect()

    assert report["gaps"] == [] and report["decided"] >= 1 and report["published"] > 64
    assert {
        user: tenant.admin.replay(user_id=user, dry_run=True).before_digest for user in digests
    } == digests
    assert everything(tenant.admin, "ann") == seen
    assert tenant.admin.verify(checkpoints=[checkpoint]).damage == []
    assert tenant.admin.policy()["guard"]["strict_lane"] is False
    assert [savepoint.name for savepoint in tenant.admin.savepoints()] == ["half-2"]
    assert tenant.admin.remember("And life goes on", user_id="ann").status == "applied"
    stack.settle()
    assert "Acknowledged" in tenant.admin.recall("Acknowledged", user_id="cy").context
    reconciled = tenant.admin.reconcile()
    assert reconciled.vectors > 20 and reconciled.differences == 0
    holds_nothing_of(tenant, "eve", eve)
    tenant.close()


@pytest.mark.not_in_ci
def test_a_log_older_than_the_retention_is_refused_until_a_backup_covers_it(homes, tmp_path):
    stack = homes("home")
    stack.start()
    tenant = Tenant(stack)
    for user in ("ann", "eve"):
        tenant.admin.remember("I like marzipan", user_id=user)
    doomed = tenant.admin.remember("The spare key is under the gnome", user_id="ann").memory_id
    stack.settle()
    kafka, eve = tenant.wiring.stores.kafka, tenant.subject("eve").id
    aged = [TopicPartition(kafka.topics.log, *end) for end in kafka.offsets(kafka.topics.log).items()]
    stack.cli("backup", tmp_path / "backup")
    assert "--replace" in stack.cli("restore", tmp_path / "backup", check=False).stderr
    tenant.admin.remember("I live in Lisbon", user_id="ann")
    tenant.admin.delete(doomed)
    tenant.admin.erase(user_id="eve")
    stack.settle()
    rest(tenant.wiring, tenant.name)
    stack.settle()
    digest = tenant.admin.replay(dry_run=True).log_digest
    for deleted in kafka.admin.delete_records(aged).values():
        deleted.result(30)
    stack.stop()
    shutil.rmtree(stack.home / "postgres")

    assert "The log has a gap" in stack.cli("replay", "--from", "kafka", check=False).stderr
    assert "did not finish" in stack.cli("up", "--detach", check=False).stderr
    report = json.loads(stack.cli("restore", tmp_path / "backup", "--json").stdout)
    stack.start()
    tenant.reconnect()
    stack.settle()

    assert report["same_kafka"] and report["published"] >= 2
    assert tenant.admin.replay(dry_run=True).before_digest == digest
    assert tenant.admin.verify().damage == []
    with pytest.raises(NotFound):
        tenant.admin.get(doomed)
    holds_nothing_of(tenant, "eve", eve)
    tenant.close()


def test_a_lost_host_is_restored_and_nobody_erased_since_the_backups_comes_back(homes, tmp_path):
    data, keys, passphrase = (tmp_path / name for name in ("data", "keys", "passphrase"))
    mirror = keys / "ledger"
    passphrase.write_text("a long enough passphrase\n")
    old = homes("old")
    old.start()
    tenant = Tenant(old)
    for user in ("ann", "eve"):
        tenant.admin.remember("I like marzipan", user_id=user, session_id="kept")
    tenant.admin.remember("My diagnosis is private", user_id="ann", session_id="doomed")
    doomed = tenant.admin.remember("The spare key is under the gnome", user_id="ann").memory_id
    old.settle()
    eve = tenant.subject("eve").id
    eves_key = tenant.wiring.keyring.store.get(f"subjects/{eve}")["key"].encode()
    assert "2 user(s) are in no backup" in old.cli("doctor", check=False).stdout
    old.cli("backup", "--keyring", keys, "--passphrase-file", passphrase)
    tenant.admin.remember("I came after the keyring's backup", user_id="cy")
    assert "1 user(s) are in no backup" in old.cli("doctor", check=False).stdout
    old.cli("backup", data)
    tenant.admin.delete(doomed)
    tenant.admin.erase(scope="session", user_id="ann", session_id="doomed")
    erasure = tenant.admin.erase(user_id="eve", reference="T-1")
    old.stop("sinks")
    note_marks(tenant.wiring.stores)  # as they do every ten seconds
    old.stop()
    for file in (*data.iterdir(), *keys.glob("*.sealed"), *mirror.rglob("*.json")):
        assert b"marzipan" not in file.read_bytes() and eves_key not in file.read_bytes()

    new = homes("new")
    with_keyring = ("restore", data, "--keyring", keys, "--passphrase-file", passphrase)
    assert "no keyring here" in new.cli("restore", data, check=False).stderr
    mirror.rename(tmp_path / "elsewhere")
    assert "--accept-old-ledger" in new.cli(*with_keyring, check=False).stderr
    (tmp_path / "elsewhere").rename(mirror)
    with_keyring += ("--accept-gaps",)
    assert "--accept-lost-keys" in new.cli(*with_keyring, check=False).stderr
    report = json.loads(new.cli(*with_keyring, "--accept-lost-keys", "--json").stdout)
    assert eves_key not in new.settings.keyring_path.read_bytes()
    new.start()
    tenant.reconnect(new)

    assert (report["same_kafka"], report["lost_keys"]) == (False, 1)
    assert report["gaps"] and all("Postgres lacks them too" in gap for gap in report["gaps"])
    texts = " ".join(memory.text for memory in tenant.admin.iter_memories(user_id="ann"))
    assert "marzipan" in texts and "gnome" not in texts and "diagnosis" not in texts
    new.settle()
    holds_nothing_of(tenant, "eve", eve)
    assert tenant.admin.erasure(erasure.id).status == "purged"
    assert (
        tenant.admin.remember("I like marzipan", user_id="eve", time="2020-01-01T00:00Z").status == "erased"
    )
    assert tenant.admin.remember("I am new here", user_id="cy").status == "applied"
    ann = tenant.subject("ann").id
    tenant.admin.erase(user_id="ann")
    assert f"erased/{ann}" in Mirror(mirror, tenant.wiring.keyring.root).read()
    assert tenant.admin.verify().damage == []
    tenant.close()


def test_a_lost_kafka_is_named_and_no_later_restore_drops_a_write(homes, tmp_path):
    stack = homes("home")
    stack.start()
    tenant = Tenant(stack)
    for number in range(15):
        tenant.admin.remember(user_id="ann", key=f"before/{number}", value=number)
        if number == 12:
            stack.cli("backup", tmp_path / "before")
    stack.stop("ingest", "sinks")
    assert tenant.admin.send([{"user_id": "ann", "key": "gone", "value": 0}])[0].status == "accepted"
    note_marks(tenant.wiring.stores)
    stack.stop()
    shutil.rmtree(stack.home / "kafka/data")

    refused = stack.cli("up", "--detach", check=False)
    assert refused.returncode == 1 and re.search(r"events/\d+ has lost records \d+ to \d+", refused.stderr)
    stack.start()
    tenant.reconnect()
    assert "Kafka's data was lost" in stack.cli("doctor", check=False).stdout
    assert "only copy" in stack.cli("restore", tmp_path / "before", "--replace", check=False).stderr
    stack.cli("backup", tmp_path / "after")
    stack.stop("connect")
    for number in range(10):
        assert tenant.admin.remember(user_id="ann", key=f"after/{number}", value=number).status == "applied"
    seen = everything(tenant.admin, "ann")
    stack.cli("restore", tmp_path / "after", "--replace")
    tenant.reconnect()

    assert sorted(row[1:] for row in everything(tenant.admin, "ann")[0]) == sorted(row[1:] for row in seen[0])
    assert len(seen[0]) == 25 and tenant.admin.verify().damage == []
    tenant.close()


@pytest.mark.not_in_ci
def test_what_kafka_and_postgres_have_both_lost_is_named_and_refused(homes, tmp_path):
    stack = homes("home", kafka_partitions=1)
    stack.start()
    tenant = Tenant(stack)
    tenant.admin.remember(user_id="ann", key="kept", value=1)
    stack.stop("sinks")
    stack.cli("backup", tmp_path / "backup")
    kafka = tenant.wiring.stores.kafka
    at = kafka.offsets(kafka.topics.events)[0]
    tenant.admin.remember(user_id="ann", key="gone", value=2)
    note_marks(tenant.wiring.stores)
    stack.stop("kafka")
    shutil.rmtree(stack.home / "kafka/data")
    assert "Its data folder is gone" in stack.cli("up", "--detach", check=False).stderr
    stack.stop()
    shutil.rmtree(stack.home / "postgres")

    for command, first in ((("replay", "--from", "kafka"), 0), (("restore", tmp_path / "backup"), at)):
        refused = stack.cli(*command, check=False)
        assert refused.returncode == 1 and f"events/0 has lost records {first} to {at}," in refused.stderr
    stack.cli("restore", tmp_path / "backup", "--replace", "--accept-gaps")
    stack.start()
    tenant.reconnect()
    assert [each.key for each in tenant.admin.iter_memories(user_id="ann")] == ["kept"]
    tenant.close()


def test_only_events_that_are_decided_and_published_are_trimmed(homes, tmp_path):
    stack = homes("home", kafka_partitions=1)
    stack.start()
    tenant = Tenant(stack)
    stack.cli("backup", tmp_path / "backup")
    stack.stop("sinks")  # This test takes the rounds itself.
    stores = tenant.wiring.stores
    kafka, topic = stores.kafka, stores.kafka.topics.events

    def start_after_a_round():
        note_marks(stores)
        trim_events(stores, "mnemolog")
        return kafka.starts(topic)[0]

    with Producer(stack.url, tenant.admin.create_key("writer").key) as producer:
        assert producer.emit(user_id="ann", key="published", value=1).outcome(60).status == "applied"
    [record] = kafka.read(topic, 0, 0, 1)
    # The same record under another API key's id, which no keyring has.
    stranger = json.dumps(json.loads(record.value) | {"credential": "0" * 16}).encode()
    kafka.publish(topic, [cloud_event(EVENTS_TYPE, None, stranger)])
    [letter] = eventually(tenant.admin.dead_letters)
    eventually(lambda: start_after_a_round() >= 2, 60)
    tenant.admin.retry_dead_letter(letter.id)
    assert stranger in [each.value for each in kafka.read(topic, 0, 2, kafka.offsets(topic)[0])]
    assert len(eventually(lambda: tenant.admin.dead_letters()[1:])) == 1

    stack.stop("connect")
    unpublished = kafka.offsets(topic)[0]
    tenant.admin.remember(user_id="ann", key="decided", value=2)
    stack.stop("ingest")
    tenant.admin.send([{"user_id": "ann", "key": "undecided", "value": 3}])
    assert max(start_after_a_round() for _ in range(5)) <= unpublished
    with superuser(stack) as postgres:  # As if it had been put back to before the first write.
        postgres.execute("UPDATE subjects SET log_position = 0")
    assert "Postgres is older than Kafka" in stack.cli("prepare", check=False).stderr
    stack.stop()
    shutil.rmtree(stack.home / "postgres")
    assert json.loads(stack.cli("restore", tmp_path / "backup", "--json").stdout)["gaps"] == []
    stack.start()
    tenant.reconnect()
    assert sorted(each.value for each in tenant.admin.iter_memories(user_id="ann")) == [1, 2, 3]
    tenant.close()


@pytest.mark.not_in_ci
def test_a_lost_slot_heals_by_a_snapshot_that_brings_nobody_back(homes, tmp_path):
    folder = tmp_path / "checkpoints"
    stack = homes(
        "home", audit_checkpoint_seconds=2, audit_reconcile_seconds=2, audit_checkpoint_folder=folder
    )
    stack.start()
    tenant = Tenant(stack)
    for user in ("ann", "eve", "max"):
        tenant.admin.remember("I like marzipan", user_id=user)
    stack.settle()
    ann, eve, max_ = (tenant.subject(user).id for user in ("ann", "eve", "max"))
    tenant.admin.erase(user_id="eve")
    with stack.stopped("connect"):
        eventually(lambda: tenant.sql("SELECT slot_name FROM pg_replication_slots WHERE NOT active"))
        tenant.admin.remember("This was written while the slot was lost", user_id="ann")
        erasure = tenant.admin.erase(user_id="max", wait=False)
        tenant.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    stack.settle()
    eventually(lambda: tenant.admin.erasure(erasure.id).status == "purged")
    holds_nothing_of(tenant, "eve", eve)
    holds_nothing_of(tenant, "max", max_)
    kafka, logged = tenant.wiring.stores.kafka, tenant.sql("SELECT position FROM log WHERE subject = %s", ann)

    def published():
        ends = kafka.offsets(kafka.topics.log)
        entries = read_published(r.value for p in ends for r in kafka.read(kafka.topics.log, p, 0, ends[p]))
        return {(e.row.position,) for e in entries if isinstance(e, LogEntry) and e.row.subject == ann}

    eventually(lambda: published() >= set(logged), 60)

    # With no command given, the workers sign checkpoints and mend Milvus.
    index, space = tenant.wiring.vector_index, tenant.wiring.spaces.active().id
    whole = index.versions(space, ann)
    index.purge(ann)
    eventually(lambda: whole and index.versions(space, ann) == whole)
    with Client(stack.url, stack.api_key) as operator:
        eventually(lambda: "reconcile.repair" in {entry.op for entry in operator.audit(kind="act")})
    newest = Checkpoint.model_validate_json(max((folder / tenant.name).glob("*.json")).read_bytes())
    assert ann in {chain for chain, _, _ in newest.heads}
    assert json.loads(stack.cli("verify", "--checkpoint", folder, "--json").stdout)["ok"]

    # A restore over the running stack stops it, and starts it again.
    stack.cli("backup", tmp_path / "backup")
    tenant.admin.erase(user_id="ann")
    stack.cli("restore", tmp_path / "backup", "--replace")
    tenant.reconnect()
    holds_nothing_of(tenant, "ann", ann)
    tenant.close()
