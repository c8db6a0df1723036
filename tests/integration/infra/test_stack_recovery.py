"""The local stack comes back from whatever ends a part of it, with its data."""

import json
import shutil
import signal
import subprocess

import psycopg
import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from mnemolog import Client
from mnemolog.infra.connector import connector_fault
from mnemolog.infra.topics import admin_client, heartbeat_topic
from tests.integration.harness import COMMAND


@pytest.fixture
def memory(stack):
    with Client(url=stack.url, api_key=stack.api_key, timeout=60) as client:
        yield client


def test_killed_servers_come_back_and_changes_flow_again(stack, memory, user, eventually):
    memory.remember("I live in Lyon", user_id=user)
    stack.kill("kafka", "postgres", "valkey", "milvus", "connect")
    eventually(lambda: stack.status()["healthy"], 90)
    memory.remember("My cat is called Mochi", user_id=user)
    stack.settle()
    context = memory.recall("Lyon, and the cat", user_id=user).context
    assert "Lyon" in context
    assert "Mochi" in context


def test_a_stopped_part_stays_stopped_until_up(stack):
    assert "no part 'valky'" in stack.cli("down", "valky", check=False).stderr
    with stack.stopped("valkey"):
        status = stack.cli("status", "--json", check=False)
        part = json.loads(status.stdout)["parts"]["valkey"]
        assert (status.returncode, part["state"], part["pid"]) == (1, "stopped", None)
    assert stack.state.parts["valkey"].ready


def test_a_failed_connector_task_is_restarted(stack, eventually):
    settings = stack.settings
    admin = admin_client(settings.kafka)

    def limit_heartbeats(operation):
        entry = ConfigEntry("max.message.bytes", "1", incremental_operation=operation)
        topic = ConfigResource("topic", heartbeat_topic(settings.kafka), incremental_configs=[entry])
        admin.incremental_alter_configs([topic])[topic].result()

    def revivals():
        return (stack.home / "logs/sinks.log").read_text().count("The connector had failed")

    before, worker = revivals(), stack.pid("connect")
    limit_heartbeats(AlterConfigOpType.SET)
    try:
        eventually(lambda: revivals() > before, 60)
    finally:
        limit_heartbeats(AlterConfigOpType.DELETE)
    eventually(lambda: connector_fault(settings) is None, 60)
    assert stack.pid("connect") == worker


def test_a_lost_slot_heals_by_a_snapshot_that_has_the_writes_of_the_gap(stack, memory, user):
    with stack.stopped("connect"):
        with psycopg.connect(stack.settings.postgres.url.get_secret_value(), autocommit=True) as postgres:
            postgres.execute("SELECT pg_drop_replication_slot('mnemolog')")
        memory.remember("My dog is called Mochi", user_id=user)
        assert memory.status().pending.vectors > 0
    stack.settle()
    # No word is shared, so only the vector can find it.
    assert "Mochi" in memory.recall("我的狗叫什么名字", user_id=user).context


def cut_short(folder):
    file = next(folder.rglob("data_*.parquet"))
    file.write_bytes(file.read_bytes()[:100])


@pytest.mark.parametrize("damage", [shutil.rmtree, cut_short])
def test_a_damaged_milvus_fills_again_and_erasures_complete(stack, memory, user, damage, eventually):
    def losses():
        return (stack.home / "logs/sinks.log").read_text().count("Milvus has lost space")

    for each in (user, f"{user}-erased"):
        memory.remember("My dog is called Mochi", user_id=each)
    stack.settle()
    whole, before = memory.reconcile(user_id=user, dry_run=True), losses()
    with stack.stopped("milvus"):
        damage(stack.home / "milvus/data")
    assert memory.erase(user_id=f"{user}-erased").status == "purged"
    eventually(lambda: losses() > before)
    stack.settle()
    assert whole.vectors > 0 and memory.reconcile(user_id=user, dry_run=True) == whole
    assert memory.reconcile(dry_run=True).differences == 0


def test_data_outlives_a_killed_launcher_and_ctrl_c_leaves_nothing(stack, memory, user):
    memory.remember("I live in Lyon", user_id=user)
    address = stack.url, stack.api_key, stack.settings.kafka.servers
    try:
        orphans = stack.kill_launcher()
        assert "orphaned" in stack.cli("status", check=False).stdout
        with subprocess.Popen([*COMMAND, "up"], env=stack.env, stdout=subprocess.PIPE, text=True) as up:
            try:
                assert "is ready" in up.stdout.readline()
                assert not any(each.alive for each in orphans)
                assert (stack.url, stack.api_key, stack.settings.kafka.servers) == address
                assert "Lyon" in memory.recall("Where do I live?", user_id=user).context
                family = [stack.state.launcher, *stack.state.launcher.descendants()]
            finally:
                up.send_signal(signal.SIGINT)
                up.communicate()
        assert up.returncode == 0
        assert not any(each.alive for each in family)
    finally:
        stack.start()
