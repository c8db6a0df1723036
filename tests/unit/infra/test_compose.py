"""No container runs in the tests, so the compose file is held against the code that it must agree with."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from mnemolog.infra.connector import connector_config
from mnemolog.infra.settings import Settings, fields, load_settings, variable
from mnemolog.infra.stack.compose import MOUNT, write_secrets
from mnemolog.infra.stack.lock import read_lock
from mnemolog.infra.workers import LOCAL_GROUPS

ROOT = Path(__file__).parents[3]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]
BASES = re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
IMAGES = [*BASES, *(each["image"] for each in SERVICES.values() if "image" in each)]


@pytest.fixture
def secret(tmp_path):
    """Gives the file that a service finds at a path, through its volumes and those of `secrets`."""
    write_secrets(tmp_path, "mnemolog")
    written = dict(volume.split(":/secrets/") for volume in SERVICES["secrets"]["volumes"])

    def secret(service, path):
        [volume] = [each for each in SERVICES[service]["volumes"] if each.endswith(f":{MOUNT}:ro")]
        return tmp_path / written[volume.split(":")[0]] / Path(path).relative_to(MOUNT)

    return secret


@pytest.fixture(params=["prepare", "service", *LOCAL_GROUPS])
def settings(request, tmp_path, secret):
    environment = dict(SERVICES[request.param]["environment"])
    config = secret(request.param, environment.pop("MNEMOLOG_CONFIG"))
    assert set(environment) <= set(map(variable, fields(Settings)))
    return load_settings(environment | {"MNEMOLOG_HOME": str(tmp_path), "MNEMOLOG_CONFIG": str(config)})


def test_the_settings_name_the_servers_of_the_file(settings):
    listeners = SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert listeners == f"INSIDE://{settings.kafka.servers},HOST://{settings.kafka.public_servers}"
    assert SERVICES["kafka"]["ports"] == [f"{settings.kafka.public_servers}:9092"]
    assert SERVICES["service"]["ports"] == [f"127.0.0.1:{settings.service.port}:{settings.service.port}"]
    postgres = urlsplit(settings.postgres.url.get_secret_value())
    made = SERVICES[postgres.hostname]["environment"]
    assert (postgres.username, postgres.path) == (made["POSTGRES_USER"], f"/{made['POSTGRES_DB']}")
    assert "--wal_level=logical" in SERVICES[postgres.hostname]["command"]
    assert "milvus" in SERVICES[urlsplit(settings.milvus.url).hostname]["image"]
    assert not settings.milvus.lite


def test_each_server_gets_the_secret_that_the_settings_hold(settings, secret):
    def text(service, name):
        return secret(service, f"{MOUNT}/{name}").read_text()

    postgres, valkey = (
        urlsplit(each.url.get_secret_value()) for each in (settings.postgres, settings.valkey)
    )
    assert f"LOGIN REPLICATION PASSWORD '{postgres.password}'" in text("roles", "demote.sql")
    assert text("connect", "postgres-password") == postgres.password != text("postgres", "password")
    assert f'requirepass {valkey.password}\nsave ""' in text(valkey.hostname, "valkey.conf")
    assert settings.milvus.token.get_secret_value() == f"root:{text('milvus', 'password')}"
    assert text("connect", "passwords") == f"mnemolog={settings.connect.password.get_secret_value()}\n"
    assert f'user_mnemolog="{settings.kafka.password.get_secret_value()}"' in text("kafka", "jaas.conf")
    assert ":PLAINTEXT" not in SERVICES["kafka"]["environment"]["KAFKA_LISTENER_SECURITY_PROTOCOL_MAP"]

    worker = dict(line.split("=", 1) for line in text("connect", "worker.properties").splitlines())
    provider, name = connector_config(settings)["database.password"][2:-1].split(":")
    assert worker[f"config.providers.{provider}.param.allowlist.pattern"] == name
    assert f"export {name}=" in SERVICES["connect"]["command"][-1]
    assert worker["bootstrap.servers"] == settings.kafka.servers
    assert urlsplit(worker["listeners"]).port == urlsplit(settings.connect.url).port


def test_every_secret_that_a_service_names_is_made(secret):
    for name, service in SERVICES.items():
        for path in re.findall(rf"{MOUNT}/[\w.-]+", str(service)):
            assert secret(name, path).read_text(), (name, path)


def test_secrets_are_kept_between_starts_and_differ_between_deployments(tmp_path):
    def started(name):
        (tmp_path / name).mkdir(exist_ok=True)
        write_secrets(tmp_path / name, "mnemolog")
        return {file.read_text() for file in (tmp_path / name).glob("*/*") if "jaas" not in file.name}

    assert started("one") == started("one")
    assert not started("one") & started("other")


def test_it_runs_the_workers_of_the_local_stack():
    workers = {
        name: each["command"] for name, each in SERVICES.items() if "worker" in each.get("command", ())
    }
    assert {name: tuple(run[1 : run.index("--ready-file")]) for name, run in workers.items()} == LOCAL_GROUPS


def test_prometheus_scrapes_the_service_and_every_worker():
    [job] = yaml.safe_load((ROOT / "infra/monitoring/prometheus.yml").read_text())["scrape_configs"]
    [targets] = job["dns_sd_configs"]
    assert set(targets["names"]) == {"service", *LOCAL_GROUPS}
    for name in targets["names"]:
        assert SERVICES[name]["command"][-2:] == ["--metrics-port", str(targets["port"])]


def test_images_are_pinned_to_the_versions_of_the_local_stack():
    assert all(re.search(r":v?\d+\.\d+", image) for image in IMAGES)
    lock = read_lock()
    files = " ".join(each.file_name for each in (*lock.conda["linux-64"], *lock.jars["kafka"]))
    for image, file in {
        "apache/kafka": "kafka_2.13",
        "postgres": "postgresql",
        "valkey/valkey": "valkey-server",
    }.items():
        version = re.search(rf"\b{file}-(\d+(\.\d+)+)", files)[1]
        assert {each for each in IMAGES if each.startswith(f"{image}:")} == {f"{image}:{version}"}


def test_the_image_has_the_tested_versions_and_milvus_is_of_its_clients_release_line():
    def pins(name):
        return dict(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / name).read_text(), re.MULTILINE))

    locks = re.findall(r"requirements/\w+\.txt", (ROOT / "Dockerfile").read_text())
    installed = {pin for lock in locks for pin in pins(lock).items()}
    assert installed <= pins("requirements/dev.txt").items()
    assert {"faust-streaming", "boto3", "opentelemetry-sdk"} <= dict(installed).keys()
    line = dict(installed)["pymilvus"].rpartition(".")[0]
    assert SERVICES["milvus"]["image"].startswith(f"milvusdb/milvus:v{line}.")


def test_ports_are_on_loopback_and_all_that_stays_up_is_checked():
    assert all(port.startswith("127.0.0.1:") for each in SERVICES.values() for port in each.get("ports", ()))
    assert [name for name, each in SERVICES.items() if "healthcheck" not in each] == [
        "secrets",
        "roles",
        "milvus-volume",
        "prepare",
    ]
    mounted = {volume.split(":")[0] for each in SERVICES.values() for volume in each.get("volumes", ())}
    assert {each for each in mounted if not each.startswith("./")} == set(COMPOSE["volumes"])
    assert all((ROOT / each).exists() for each in mounted - set(COMPOSE["volumes"]))
