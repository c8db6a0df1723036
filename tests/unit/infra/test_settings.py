import json

import pytest

from mnemolog.infra.connector import connector_config, slot_name
from mnemolog.infra.settings import KafkaSettings, Settings, fields, find_home, load_settings
from mnemolog.infra.stack.kafka import java_security, properties
from mnemolog.infra.stack.plan import stated
from mnemolog.infra.topics import wanted_topics
from mnemolog.schemas.errors import SetupRequired


@pytest.fixture
def load(tmp_path):
    def load(toml=None, resolved=None, **variables):
        if toml is not None:
            (tmp_path / "mnemolog.toml").write_text(toml)
        if resolved is not None:
            (tmp_path / "resolved.json").write_text(json.dumps(resolved))
        return load_settings({f"MNEMOLOG_{k}": str(v) for k, v in {"HOME": tmp_path, **variables}.items()})

    return load


def test_the_environment_beats_the_file_which_beats_the_stack(load):
    resolved = {"kafka.prefix": "stack", "kafka.partitions": 1, "kafka.servers": "stack:1"}
    kafka = load('[kafka]\nprefix = "file"\npartitions = 2', resolved, KAFKA_PARTITIONS=3).kafka
    assert (kafka.servers, kafka.prefix, kafka.partitions) == ("stack:1", "file", 3)


def test_an_outside_server_inherits_nothing_from_the_local_one(load):
    resolved = {"milvus.url": "http://127.0.0.1:1", "milvus.lite": True}
    assert load(resolved=resolved).milvus.lite
    assert not load(MILVUS_URL="https://milvus.example").milvus.lite


def test_a_file_saved_on_windows_is_read(load):
    assert load('\ufeff[kafka]\r\nprefix = "file"\r\n').kafka.prefix == "file"


def test_any_property_reaches_the_kafka_clients_and_outlives_a_start(load, tmp_path):
    wanted = {"client.rack": "a", "socket.keepalive.enable": "true", "socket.timeout.ms": "9000"}
    from_json = load(
        KAFKA_CLIENT='{"client.rack": "a", "socket.keepalive.enable": true, "socket.timeout.ms": 9000}'
    )
    given = load(
        '[kafka.client]\n"client.rack" = "a"\nsocket.keepalive.enable = true\nsocket.timeout.ms = 9000'
    )
    restarted = load("", {name: value for name, value in stated(given).items() if name != "cache"})
    for settings in (from_json, given, restarted):
        assert settings.kafka.client_config().items() >= wanted.items() and "9000" not in repr(settings)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"KAFKA_CLIENT": '{"acks": "walrus"}'}, "acks cannot be changed"),
        ({"KAFKA_CLIENT": '{"sasl.password": "walrus"}'}, "a setting of its own"),
        ({"KAFKA_CLIENT": "ssl.key.password=walrus"}, "MNEMOLOG_KAFKA_CLIENT"),
        ({"KAFKA_CLIENT": '{"debug": ["walrus"]}'}, "MNEMOLOG_KAFKA_CLIENT"),
        ({"KAFKA_SASL_MECHANISM": "OAUTHBEARER", "KAFKA_PASSWORD": "walrus"}, r"\. kafka: OAUTHBEARER needs"),
    ],
)
def test_kafka_settings_that_cannot_work_are_named(load, variables, cause):
    with pytest.raises(SetupRequired, match=cause) as refused:
        load(**variables)
    assert "walrus" not in str(refused.value)


def test_folders_follow_xdg(tmp_path):
    settings = load_settings({"XDG_DATA_HOME": str(tmp_path / "d"), "XDG_CACHE_HOME": str(tmp_path / "c")})
    assert (settings.home, settings.cache) == (tmp_path / "d/mnemolog", tmp_path / "c/mnemolog")


def test_a_named_file_may_set_the_home(tmp_path):
    (tmp_path / "a.toml").write_text(f'home = "{tmp_path}/there"')
    environ = {"MNEMOLOG_CONFIG": str(tmp_path / "a.toml")}
    assert load_settings(environ).home == find_home(environ) == tmp_path / "there"


def test_empty_and_foreign_variables_are_skipped(load):
    assert load(KAFKA_SERVERS="", KAFKA_PORT="tcp://a:1", URL="x", API_KEY="y").kafka.servers is None


def test_the_address_of_a_kubernetes_service_is_not_bound(load):
    injected = {"PORT": "tcp://10.0.0.7:80", "SERVICE_HOST": "10.0.0.7", "SERVICE_PORT": 80}
    assert load(**injected).service == Settings().service
    service = load(**injected | {"SERVICE_HOST": "0.0.0.0"}).service
    assert (service.host, service.port) == ("0.0.0.0", 8420)
    assert load(SERVICE_HOST="10.0.0.7", SERVICE_PORT=80).service.port == 80


@pytest.mark.parametrize("secret", ["123", "null", "true", '{"a": 1}', "[1]", " A_b "])
def test_a_secret_that_looks_like_json_stays_text(load, secret):
    assert load(CHAT_API_KEY=secret).chat.api_key.get_secret_value() == secret


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"POSTGRES_URL": "mysql://u:hunter2@h"}, "MNEMOLOG_POSTGRES_URL: must start with postgresql://"),
        ({"KAFKA_PARTITIONS": "hunter2"}, "MNEMOLOG_KAFKA_PARTITIONS: .*integer"),
        ({"KAFKA_PASWORD": "hunter2"}, "Did you mean MNEMOLOG_KAFKA_PASSWORD"),
        ({"CONFIG": "/no/such.toml"}, "Cannot read the settings in /no/such.toml"),
        ({"toml": '[kafka]\npasword = "hunter2"'}, "Did you mean `kafka.password`"),
        ({"toml": '[kafka]\npassword = "hunter2'}, "not valid TOML"),
        ({"toml": '[service]\nport = "hunter2"'}, "`service.port` in .*mnemolog.toml"),
        ({"toml": 'kafka = "hunter2"'}, "`kafka` in .* is not a setting"),
        ({"toml": 'home = "/hunter2"'}, "cannot set `home`"),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not(load, given, message):
    with pytest.raises(SetupRequired, match=message) as caught:
        load(**given)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("password", ["a@hunter2", "hunter2/a", "hunter2%zz"])
def test_a_password_that_breaks_its_url_is_not_repeated(load, password):
    with pytest.raises(SetupRequired, match="Percent-encode") as caught:
        connector_config(load(POSTGRES_URL=f"postgresql://u:{password}@db/x"))
    assert "hunter2" not in str(caught.value)


def test_debezium_gets_the_database_and_its_tls_but_not_its_password(load):
    url = "postgresql://u:hunter2@db:6/x?sslmode=verify-full&sslrootcert=/ca.pem"
    config = connector_config(load(POSTGRES_URL=url, CONNECT_POSTGRES_HOST="inside"))
    keys = ("hostname", "port", "user", "dbname", "sslmode", "sslrootcert")
    assert [config[f"database.{key}"] for key in keys] == ["inside", "6", "u", "x", "verify-full", "/ca.pem"]
    assert "hunter2" not in json.dumps(config)


def test_each_prefix_has_a_valid_slot_of_its_own():
    names = {slot_name(each) for each in ("a.b", "a-b", "a_b", "A_b", "a" * 99, "a" * 100)}
    assert len(names) == 6
    assert all(len(name) < 64 and name.isidentifier() and name.islower() for name in names)


def test_topics_sync_only_without_replicas_and_can_be_kept_for_ever():
    def deletes(replicas, **kafka):
        return wanted_topics(KafkaSettings(**kafka), replicas)[1].config

    assert deletes(1)["flush.messages"] == "1"
    assert "flush.messages" not in deletes(3)
    assert deletes(1, retention_days=0)["retention.ms"] == "-1"


def test_java_gets_sasl_and_awkward_text_escaped():
    kafka = KafkaSettings(
        security_protocol="SASL_SSL", sasl_mechanism="SCRAM-SHA-512", username="u", password='a"\\'
    )
    assert java_security(kafka)["sasl.jaas.config"].endswith(
        'scram.ScramLoginModule required username="u" password="a\\"\\\\";'
    )
    assert properties({"k": "a 家\n\\😀"}) == "k=a\\u0020\\u5bb6\\u000a\\u005c\\ud83d\\ude00\n"


def test_every_setting_has_a_description():
    assert [name for name, field in fields(Settings).items() if not field.description] == []
