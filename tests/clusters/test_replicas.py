"""Three brokers and three workers, of which one each is killed under load."""

import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from confluent_kafka.admin import ConfigResource

from mnemolog import Client, Producer
from mnemolog.infra.topics import admin_client
from mnemolog.infra.wiring import Wiring
from mnemolog.infra.workers import LOCAL_GROUPS
from tests.clusters.brokers import Brokers
from tests.integration.harness import COMMAND, Stack, eventually

USERS = [f"user-{n}" for n in range(24)]


@pytest.fixture
def brokers(tmp_path):
    with Brokers(tmp_path / "brokers", 3, lambda *_: {"default.replication.factor": 3}) as brokers:
        yield brokers


@pytest.fixture
def stack(brokers, home):
    stack = Stack(home, {"MNEMOLOG_KAFKA_SERVERS": brokers.servers})
    stack.start()
    stack.stop(*LOCAL_GROUPS)
    return stack


@pytest.fixture
def workers(stack):
    """Each runs every processor."""
    with ExitStack() as running:
        processes = {}
        for name in ("first", "second", "third"):
            log = running.enter_context((stack.home / f"logs/{name}.log").open("ab"))
            command = [
                *COMMAND,
                "worker",
                "--instance",
                name,
                "--ready-file",
                stack.home / f"run/{name}.ready",
            ]
            processes[name] = running.enter_context(
                subprocess.Popen(command, env=stack.env, stdout=log, stderr=log)
            )
            running.callback(processes[name].kill)
        eventually(lambda: all((stack.home / f"run/{name}.ready").exists() for name in processes), 180)
        yield processes


def count_up(producer, enough):
    """Each event expects the version before it, so one that is lost, repeated or out of turn shows."""
    rounds = 0
    while not enough.wait(0.25):
        for user in USERS:
            producer.emit(user_id=user, key="count", value=rounds + 1, expected_version=rounds)
        rounds += 1
    return rounds


def test_nothing_is_lost_or_repeated_when_a_leader_and_a_worker_die(brokers, stack, workers):
    kafka, enough = stack.settings.kafka, threading.Event()
    admin, memory = admin_client(kafka), Client(stack.url, stack.api_key, timeout=60)

    def partitions():
        return admin.list_topics(kafka.topics.events, 30).topics[kafka.topics.events].partitions.values()

    def shares():
        [group] = admin.describe_consumer_groups([kafka.topics.group("ingest")]).values()
        members = group.result().members
        return {
            each.group_instance_id.rpartition("-")[0]: len(each.assignment.topic_partitions)
            for each in members
        }

    def versions():
        return [sum(m.version for m in memory.memories(user_id=user, key="count").memories) for user in USERS]

    def all_advance():
        target = max(versions()) + 5
        eventually(lambda: min(versions()) >= target, 120)

    [config] = admin.describe_configs([ConfigResource("topic", kafka.topics.events)]).values()
    assert config.result()["min.insync.replicas"].value == "2"
    assert {len(each.replicas) for each in partitions()} == {3}
    eventually(lambda: sorted(shares().values()) == [2, 3, 3], 120)

    with Producer(stack.url, stack.api_key, timeout=120) as producer, ThreadPoolExecutor(1) as pool:
        load = pool.submit(count_up, producer, enough)
        try:
            all_advance()
            [(leader, _)] = Counter(each.leader for each in partitions()).most_common(1)
            brokers.kill(leader)
            all_advance()
            workers["second"].kill()
            all_advance()
            brokers.start(leader)
            eventually(lambda: all(len(each.isrs) == 3 for each in partitions()), 120)
            all_advance()
        finally:
            enough.set()
        rounds = load.result()
        assert (producer.flush(), producer.dropped) == ([], 0)

    stack.settle(300)
    assert shares() == {"first": 4, "third": 4}
    assert memory.dead_letters() == []
    with closing(Wiring(stack.settings)) as wiring:
        [space] = wiring.vector_index.spaces()
        for user in USERS:
            [count] = memory.memories(user_id=user, key="count").memories
            history = [(each.version, each.value) for each in memory.history(count.id)]
            assert history == [(n, n) for n in range(1, rounds + 1)]
            indexed = wiring.vector_index.versions(space, wiring.keyring.subjects.find("default", user).id)
            assert max(version for version, _ in indexed.values()) == rounds
    assert memory.erase(user_id=USERS[0]).status == "purged"
    print(f"{rounds * len(USERS)} events")
