"""The Compose file as the real Compose reads it. `config` needs no Docker daemon, and starts nothing."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from mnemolog.infra.stack.lock import Pinned
from mnemolog.infra.workers import LOCAL_GROUPS
from tests.programs import program

ROOT = Path(__file__).parents[2]
PIN = Pinned(
    path="linux-64/docker-compose-5.5.1-hfc2019e_0.conda",
    size=9_878_929,
    sha256="3e0d851dd1a79de75ae7b07d4821179dac2724d870a76b207a6832670bec1bc0",
)
OURS = {"secrets", "prepare", "service", *LOCAL_GROUPS}


@pytest.fixture
def config(tmp_path):
    """Of a copy, so that a developer's own `mnemolog.env` and variables play no part."""
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    compose = program("docker-compose", PIN, "docker-compose")

    def config(*options):
        command = [compose, *options, "config", "--format", "json"]
        done = subprocess.run(command, cwd=tmp_path, env={"HOME": tmp_path}, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr  # An unset variable is only a warning.
        return json.loads(done.stdout)

    return config


def test_it_is_valid_with_and_without_monitoring(config):
    plain, monitored = (set(config(*options)["services"]) for options in ((), ("--profile", "monitoring")))
    assert plain > OURS and monitored - plain == {"prometheus", "grafana"}


def test_a_slip_in_the_file_is_caught(config, tmp_path):
    file = tmp_path / "docker-compose.yml"
    file.write_text(file.read_text().replace("etcd: {condition", "ectd: {condition"))
    with pytest.raises(AssertionError, match="ectd"):
        config()


def test_the_users_settings_reach_our_containers_and_no_others(config, tmp_path):
    (tmp_path / "mnemolog.env").write_bytes(b"\xef\xbb\xbfMNEMOLOG_CHAT_MODEL=small\r\n")
    given = {
        name: each["environment"]["MNEMOLOG_CHAT_MODEL"]
        for name, each in config()["services"].items()
        if "MNEMOLOG_CHAT_MODEL" in each.get("environment", {})
    }
    assert given == dict.fromkeys(OURS, "small")


def test_only_the_sinks_wait_for_milvus_and_only_milvus_reaches_etcd(config):
    resolved = config()
    services = resolved["services"]

    def awaited(name):
        return {each for first in services[name].get("depends_on", ()) for each in (first, *awaited(first))}

    assert {name for name in services if "milvus" in awaited(name)} == {"sinks"}
    assert all("prepare" in awaited(name) for name in ("service", *LOCAL_GROUPS))
    [network] = services["etcd"]["networks"]
    assert resolved["networks"][network]["internal"]
    assert {name for name, each in services.items() if network in each.get("networks", ())} == {
        "etcd",
        "milvus",
    }
    assert "default" in services["milvus"]["networks"]
