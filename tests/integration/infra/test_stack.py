"""What a running local stack looks like from outside."""

import base64
import ctypes
import json
import socket
import stat
import sys
import uuid
from contextlib import closing
from pathlib import Path

import grpc
import psutil
import psycopg
import pytest
import requests
import valkey
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import ConfigResource
from pydantic import SecretStr

from mnemolog import Client
from mnemolog.infra.settings import KafkaSettings
from mnemolog.infra.topics import admin_client
from mnemolog.infra.wiring import open_keyring
from mnemolog.infra.workers import LOCAL_GROUPS
from tests.integration.harness import Stack

PARTS = {"kafka", "connect", "postgres", "valkey", "milvus", *LOCAL_GROUPS, "service"}


def test_up_and_prepare_change_nothing_on_a_running_stack(stack):
    before = {part: stack.pid(part) for part in PARTS}, stack.api_key
    assert f"running at {stack.url}" in stack.cli("up").stdout
    assert "streaming" in stack.cli("prepare").stdout
    assert ({part: stack.pid(part) for part in PARTS}, stack.api_key) == before


def test_status_and_env_describe_it(stack, eventually):
    stack.settle()
    status = eventually(lambda: json.loads(stack.cli("status", "--json").stdout), 60)
    assert {name for name, part in status["parts"].items() if part["pid"]} == PARTS
    assert status["parts"]["connector"]["healthy"]
    assert stack.url.endswith(f":{status['parts']['service']['port']}")
    # Upkeep may start on an earlier test's memories at any moment.
    eventually(lambda: "events: 0, vectors: 0" in stack.cli("status").stdout)
    assert (
        stack.cli("env").stdout
        == f"export MNEMOLOG_URL={stack.url}\nexport MNEMOLOG_API_KEY={stack.api_key}\n"
    )


def test_workers_leave_nothing_in_the_working_directory(stack):
    folder = Path(psutil.Process(stack.pid("ingest")).cwd())
    assert not list(folder.glob("mnemolog.*-data"))


def test_everything_listens_on_loopback_only(stack):
    processes = [psutil.Process(each.pid) for each in stack.state.launcher.descendants() if each.alive]
    listening = set()
    for process in processes:
        try:
            listening |= {each.laddr for each in process.net_connections() if each.status == "LISTEN"}
        except psutil.NoSuchProcess:  # A Postgres backend.
            continue
    assert {each.ip.removeprefix("::ffff:") for each in listening} == {"127.0.0.1"}
    assert {each.port for each in listening} == set(
        json.loads((stack.home / "identity.json").read_text())["ports"].values()
    )


def test_passwords_are_needed_and_only_the_owner_can_learn_them(stack):
    identity, settings = json.loads((stack.home / "identity.json").read_text()), stack.settings
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        psycopg.connect(settings.postgres.url.get_secret_value(), password="wrong")
    with pytest.raises(valkey.AuthenticationError):
        valkey.Valkey("127.0.0.1", identity["ports"]["valkey"]).ping()

    public = [" ".join(psutil.Process(stack.pid(part)).cmdline()) for part in PARTS]
    public += [log.read_text() for log in (stack.home / "logs").iterdir()]
    connector = f"{settings.connect.url}/connectors/mnemolog"
    assert requests.get(connector, timeout=30).status_code == 401
    assert requests.get(connector, auth=("mnemolog", "wrong"), timeout=30).status_code == 401
    public.append(requests.get(connector, auth=("mnemolog", identity["connect_password"]), timeout=30).text)
    assert "database.password" in public[-1]
    for secret in (*(identity[name] for name in identity if name.endswith("password")), stack.api_key):
        assert not any(secret in text for text in public)
    for path in (*stack.home.iterdir(), stack.home / "valkey/valkey.conf"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_kafka_and_milvus_let_nobody_in_without_their_secrets(stack):
    settings, ports = stack.settings, json.loads((stack.home / "identity.json").read_text())["ports"]
    assert settings.kafka.topics.events in admin_client(settings.kafka).list_topics(timeout=30).topics
    for stranger in (
        KafkaSettings(servers=settings.kafka.servers),
        KafkaSettings(servers=f"127.0.0.1:{ports['kafka-controller']}"),
        settings.kafka.model_copy(update={"password": SecretStr("wrong")}),
    ):
        with pytest.raises(KafkaException):
            admin_client(stranger).list_topics(timeout=1.5)
    for token in (None, "root:Milvus"):
        with grpc.insecure_channel(f"127.0.0.1:{ports['milvus']}") as channel:
            call = channel.unary_unary("/milvus.proto.milvus.MilvusService/ShowCollections")
            headers = [("authorization", base64.b64encode(token.encode()).decode())] if token else []
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                call(b"", metadata=headers, timeout=30)


def test_the_logins_that_the_service_hands_out_reach_only_what_their_jobs_need(stack, user):
    topics, headers = stack.settings.kafka.topics, {"Authorization": f"Bearer {stack.api_key}"}
    leases = requests.post(f"{stack.url}/v1/leases", json={"user_ids": [user]}, headers=headers, timeout=30)
    sinks = requests.get(f"{stack.url}/v1/sinks", headers=headers, timeout=30)
    for answer, closed in ((leases, topics.delete_receipts), (sinks, topics.events)):
        kafka = KafkaSettings(servers=answer.json()["bootstrap_servers"], **answer.json()["kafka_login"])
        admin, producer, errors = admin_client(kafka), Producer(kafka.client_config()), []
        for topic in (closed, topics.log, topics.deletes, "mnemolog.connect-config"):
            producer.produce(topic, b"{}", on_delivery=lambda error, _, errors=errors: errors.append(error))
        producer.flush(30)
        assert [error.name() for error in errors] == ["TOPIC_AUTHORIZATION_FAILED"] * 4
        with pytest.raises(KafkaException, match="AUTHORIZATION"):
            admin.delete_topics([topics.events])[topics.events].result()


def test_nothing_is_a_superuser_and_postgres_cannot_read_the_keyring(stack):
    read, keyring = "SELECT pg_read_binary_file(%s)", [str(stack.settings.keyring_path)]
    ours = psycopg.connect(stack.settings.postgres.url.get_secret_value(), autocommit=True)
    with ours, pytest.raises(psycopg.errors.InsufficientPrivilege, match="for function"):
        ours.execute(read, keyring)
    with psycopg.connect(stack.superuser_url, autocommit=True) as owner:
        others = "SELECT usename FROM pg_stat_activity WHERE client_port > 0 AND pid <> pg_backend_pid()"
        assert set(owner.execute(others)) == {("mnemolog",)}
        has_landlock = sys.platform == "linux" and ctypes.CDLL(None).syscall(444, None, 0, 1) > 0
        if has_landlock:
            with pytest.raises(psycopg.errors.InsufficientPrivilege, match="could not open"):
                owner.execute(read, keyring)


def test_valkey_keeps_nothing_on_disk(stack):
    with valkey.from_url(stack.settings.valkey.url.get_secret_value()) as cache:
        assert cache.config_get("save") | cache.config_get("appendonly") == {"save": "", "appendonly": "no"}


def test_topics_are_synced_and_all_but_the_events_age_out(stack):
    admin, topics = admin_client(stack.settings.kafka), stack.settings.kafka.topics
    names = (
        topics.events,
        topics.deletes,
        topics.delete_receipts,
        topics.dead_letters,
        topics.changes,
        topics.log,
    )
    for topic, future in admin.describe_configs([ConfigResource("topic", name) for name in names]).items():
        config = future.result()
        values = [int(config[key].value) for key in ("flush.messages", "retention.ms", "segment.ms")]
        assert values == (
            [1, -1, 3_600_000] if topic.name == topics.events else [1, 28 * 86_400_000, 86_400_000]
        )


def test_a_write_reaches_the_change_and_log_topics(stack, user, eventually):
    kafka = stack.settings.kafka
    stack.settle()
    consumer = Consumer({**kafka.client_config(), "group.id": str(uuid.uuid4()), "enable.auto.commit": False})
    ends = [
        TopicPartition(name, n)
        for name in (kafka.topics.changes, kafka.topics.log)
        for n in range(kafka.partitions)
    ]
    for end in ends:
        end.offset = consumer.get_watermark_offsets(end, timeout=30)[1]
    consumer.assign(ends)
    Client(url=stack.url, api_key=stack.api_key).remember("I live in Lyon", user_id=user)
    with closing(open_keyring(stack.settings)) as keyring:
        subject = str(uuid.UUID(keyring.subjects.find("default", user).id))
    wanted, seen = [(kafka.topics.changes, subject), (kafka.topics.log, "log")], {}

    def both_have_come():
        seen.update(
            {(each.topic(), each.key().decode()): each.value() for each in consumer.consume(100, 0.1)}
        )
        return all(key in seen for key in wanted)

    with closing(consumer):
        eventually(both_have_come)
    change, entry = (json.loads(seen[key]) for key in wanted)
    assert change["after"]["id"] == subject
    assert entry["message"]["content"]


def test_a_part_that_cannot_start_is_named_and_the_rest_are_stopped(stack, tmp_path):
    (tmp_path / "milvus").mkdir()
    (tmp_path / "milvus/data").write_text("a file where its folder should be")
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        away = f"127.0.0.1:{nobody.getsockname()[1]}"
        outside = {
            "KAFKA_SERVERS": away,
            "CONNECT_URL": f"http://{away}",
            "POSTGRES_URL": f"postgres://u@{away}",
        }
        second = Stack(tmp_path, {f"MNEMOLOG_{key}": value for key, value in outside.items()})
        failed = second.cli("up", "--detach", check=False)
    assert failed.returncode == 1
    assert "milvus cannot start" in failed.stderr
    assert "FileExistsError" in failed.stderr
    assert set(second.state.parts) == PARTS - {"kafka", "connect", "postgres"}
    assert not second.state.launcher.alive
    assert not any(part.alive for part in second.state.parts.values())
    assert second.settings.service.port != stack.settings.service.port
