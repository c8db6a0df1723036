"""A home that the release filled opens whole in today's code."""

import json
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from mnemolog import Client, NotAuthenticated, NotFound, Producer, verify_certificate
from mnemolog.schemas.integrity import Checkpoint
from tests.integration.harness import Stack, eventually
from tests.stored.fill_home import histories
from tests.stored.release import check_out


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    old, new = Stack(folder / "home", {"PYTHONPATH": check_out(folder / "release")}), Stack(folder / "home")
    try:
        old.start()
        assert "kafka_password" not in (old.home / "identity.json").read_text(), "It is not the release."
        script = Path(__file__).with_name("fill_home.py")
        subprocess.run([sys.executable, "-P", script, folder / "stored.json"], env=old.env, check=True)
        new.stop()
        new.start()
        new.settle()
        stored = json.loads((folder / "stored.json").read_text())
        with Client(new.url, stored["keys"]["admin"], timeout=60) as client:
            yield new, client, stored
    finally:
        new.stop()


def test_memories_and_their_histories_are_as_they_were(upgraded):
    _, client, stored = upgraded
    now = histories(client)
    assert len(stored["histories"]) >= 4
    # Today's code may add to what it finds, and changes none of it.
    assert {id: now[id][: len(old)] for id, old in stored["histories"].items()} == stored["histories"]
    assert all(now[id][-1]["status"] == old[-1]["status"] for id, old in stored["histories"].items())
    assert "Berlin" in client.recall("Where does she live?", user_id="alice").memories[0].text
    assert "羽毛球" in client.recall("羽毛球", user_id="小林").memories[0].text


def test_the_partitions_of_single_users_are_gone_and_their_vectors_are_in_shared_ones(upgraded):
    stack, client, _ = upgraded
    assert "has a partition for each subject" in "".join(map(Path.read_text, stack.home.glob("logs/*.log")))
    stack.settle()
    found = client.reconcile(dry_run=True)
    assert found.vectors >= 4 and found.differences == 0
    partitions = {folder.name for folder in stack.home.glob("milvus/**/partitions/*")} - {"_default"}
    assert partitions == {f"p{number}" for number in range(64)}


def test_stamped_lifetimes_are_gone_and_a_writers_ttl_stays(upgraded):
    _, client, _ = upgraded
    eventually(
        lambda: [one.key for one in client.iter_memories(user_id="dee") if one.expires_at] == ["lock"], 120
    )


def test_what_waited_in_kafka_is_decided(upgraded):
    _, client, stored = upgraded
    assert [each.status for each in client.outcomes(["by-http"], user_id="cy")] == ["applied"]
    assert "boiler" in client.recall("When is the boiler serviced?", user_id="cy").context
    assert [each.value for each in client.iter_memories(user_id="cy", key="plan")] == ["gold"]
    assert [version.value for version in client.history(stored["patched"])] == [1, 2]
    with pytest.raises(NotFound):
        client.get(stored["deleted"])
    assert client.dead_letters() == []


def test_api_keys_keep_their_rights_and_a_producer_needs_no_new_setting(upgraded):
    stack, _, stored = upgraded
    with Producer(stack.url, stored["keys"]["writer"]) as producer:
        assert producer.emit(user_id="cy", key="seat", value=1).outcome(60).status == "applied"
    with Client(stack.url, stored["keys"]["revoked"]) as former, pytest.raises(NotAuthenticated):
        former.me()


def test_certificates_hold_and_an_open_erasure_finishes(upgraded):
    _, client, stored = upgraded
    certificate = verify_certificate(stored["certificate"], stored["signing_key"])
    assert client.erasure(reference="sample-1").certificate == certificate
    assert client.remember("I like marzipan", user_id="eve", time="2020-01-01T00:00Z").status == "erased"
    verify_certificate(
        eventually(lambda: client.erasure(reference="sample-2").certificate, 120), stored["signing_key"]
    )
    assert client.memories(user_id="max").memories == []


def test_the_chains_go_on_from_the_old_checkpoint(upgraded):
    _, client, stored = upgraded
    assert client.verify(checkpoints=[Checkpoint.model_validate(stored["checkpoint"])]).damage == []
    assert client.replay(dry_run=True).differing == 0


def test_the_home_is_locked_and_its_role_is_no_longer_a_superuser(upgraded):
    stack, settings = upgraded[0], upgraded[0].settings
    assert settings.kafka.password and settings.connect.password and settings.milvus.token
    with psycopg.connect(settings.postgres.url.get_secret_value()) as connection:
        assert connection.info.parameter_status("is_superuser") == "off"
        owners = "SELECT DISTINCT relowner::regrole::text FROM pg_class WHERE relnamespace = %s::regnamespace"
        assert connection.execute(owners, ["public"]).fetchall() == [("mnemolog",)]
    stack.await_health()
