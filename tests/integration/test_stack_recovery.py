"""The local stack comes back from whatever ends a part of it, with its data."""

import json
import signal
import subprocess

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from mnemolog import Client
from mnemolog.infra.connector import connector_fault
from mnemolog.infra.stack.processes import wait_gone
from mnemolog.infra.topics import admin_client, heartbeat_topic
from tests.integration.harness import COMMAND


@pytest.fixture
def memory(stack):
    with Client(url=stack.url, api_key=stack.api_key, timeout=60) as client:
        yield client


def kill_launcher(stack):
    """Returns the processes that it leaves behind."""
    launcher = stack.state.launcher
    family = launcher.descendants()
    launcher.send(signal.SIGKILL)
    assert wait_gone([launcher], 10)
    return family


def test_killed_servers_come_back_and_changes_flow_again(stack, memory, user, eventually):
    memory.remember("I live in Lyon", user_id=user)
    for part in ("kafka", "postgres", "valkey", "milvus", "connect"):
        stack.kill(part)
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
        return (stack.home / "logs/launcher.log").read_text().count("The connector had failed")

    before, worker = revivals(), stack.pid("connect")
    limit_heartbeats(AlterConfigOpType.SET)
    try:
        eventually(lambda: revivals() > before, 60)
    finally:
        limit_heartbeats(AlterConfigOpType.DELETE)
    eventually(lambda: connector_fault(settings) is None, 60)
    assert stack.pid("connect") == worker


def test_data_outlives_a_killed_launcher_and_ctrl_c_leaves_nothing(stack, memory, user):
    memory.remember("I live in Lyon", user_id=user)
    address = stack.url, stack.api_key, stack.settings.kafka.servers
    try:
        orphans = kill_launcher(stack)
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
        assert up.returncode == 0
        assert not any(each.alive for each in family)
    finally:
        stack.start()


def test_down_ends_what_a_killed_launcher_left_even_with_a_bad_setting(stack):
    try:
        orphans = kill_launcher(stack)
        assert stack.cli("down", env={"MNEMOLOG_KAFKA_PARTITIONS": "many"}).stdout == "Stopped.\n"
        assert not any(each.alive for each in orphans)
        assert stack.cli("down").stdout == "Nothing was running.\n"
    finally:
        stack.start()
