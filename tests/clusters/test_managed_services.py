"""As with a cloud's services: a broker that takes only OAuth, and a Connect that mnemolog cannot call."""

import json

import httpx
import pytest

from mnemolog import Client
from mnemolog.infra.stack.maintenance import servers_only
from mnemolog.infra.workers import LOCAL_GROUPS
from tests import identity_provider
from tests.clusters.brokers import Brokers
from tests.integration.harness import Stack, eventually

OAUTH = "org.apache.kafka.common.security.oauthbearer.OAuthBearer"


@pytest.fixture
def kafka(tmp_path):
    """The settings, as variables."""
    keys = tmp_path / "keys.json"

    def secure(port, controller):
        listener = "listener.name.client.oauthbearer"
        return {
            "listener.security.protocol.map": "CLIENT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT",
            "listeners": f"CLIENT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller},INSIDE://127.0.0.1:0",
            "advertised.listeners": f"CLIENT://127.0.0.1:{port},INSIDE://127.0.0.1:0",
            "inter.broker.listener.name": "INSIDE",
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{listener}.sasl.jaas.config": f"{OAUTH}LoginModule required;",
            f"{listener}.sasl.server.callback.handler.class": f"{OAUTH}ValidatorCallbackHandler",
            "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
            "sasl.oauthbearer.expected.audience": identity_provider.AUDIENCE,
            "sasl.oauthbearer.expected.issuer": identity_provider.ISSUER,
        }

    with identity_provider.IdentityProvider() as provider:
        keys.write_text(provider.key_set())
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys.as_uri()}"
        with Brokers(tmp_path / "brokers", 1, secure, [allowed]) as brokers:
            given = {
                "SERVERS": brokers.servers,
                "SECURITY_PROTOCOL": "SASL_PLAINTEXT",
                "SASL_MECHANISM": "OAUTHBEARER",
                "USERNAME": identity_provider.CLIENT,
                "PASSWORD": identity_provider.SECRET,
                "TOKEN_URL": provider.url,
                "TOKEN_SCOPE": identity_provider.SCOPE,
                "TOKEN_EXTENSIONS": "logicalCluster=one",
                "CLIENT": '{"client.id": "ours", "socket.keepalive.enable": true}',
            }
            yield {f"MNEMOLOG_KAFKA_{name}": value for name, value in given.items()}


@pytest.fixture
def servers(kafka, home):
    """The settings of a home that runs the other servers, and nothing of mnemolog's."""
    with servers_only(Stack(home, kafka).env, print) as settings:
        yield settings


def test_a_printed_connector_runs_elsewhere_and_is_made_again_after_a_restore(kafka, servers, home, tmp_path):
    login = servers.connect.username, servers.connect.password.get_secret_value()
    connect = httpx.Client(base_url=servers.connect.url, auth=login, trust_env=False, timeout=60)

    def delete_connector():
        connect.put("/connectors/mnemolog/stop").raise_for_status()
        eventually(lambda: connect.delete("/connectors/mnemolog/offsets").is_success, 60)
        connect.delete("/connectors/mnemolog").raise_for_status()

    def create_connector():
        printed = json.loads(guest.cli("prepare", "--print-connector").stdout)
        connect.put("/connectors/mnemolog/config", json=printed).raise_for_status()

    outside = {
        "CONNECT_MANAGED": "true",
        "MILVUS_URL": servers.milvus.url,
        "MILVUS_LITE": "true",
        "MILVUS_TOKEN": servers.milvus.token.get_secret_value(),
        "VALKEY_URL": servers.valkey.url.get_secret_value(),
        "POSTGRES_URL": servers.postgres.url.get_secret_value(),
    }
    guest = Stack(home.with_name("guest"), kafka | {f"MNEMOLOG_{k}": v for k, v in outside.items()})
    try:
        create_connector()
        guest.start()
        assert set(guest.state.parts) == {"service", *LOCAL_GROUPS}
        memory = Client(guest.url, guest.api_key, timeout=60)
        for user in ("alice", "bob"):
            memory.remember("My dog is called Mochi", user_id=user)
        guest.settle()
        guest.cli("status")
        guest.cli("backup", tmp_path / "backup")
        assert memory.erase(user_id="bob").status == "purged"

        restore = ("restore", tmp_path / "backup", "--replace")
        assert "Delete the managed connector" in guest.cli(*restore, check=False).stderr
        delete_connector()
        assert "Create the connector again" in guest.cli(*restore).stderr
        assert "--print-connector" in guest.cli("prepare", "--wait", 3, check=False).stderr
        create_connector()
        guest.start()
        guest.settle()
        assert "Mochi" in memory.recall("我的狗叫什么名字", user_id="alice").context
        assert memory.memories(user_id="bob").memories == []
        logs = [*(home / "logs").iterdir(), *(guest.home / "logs").iterdir()]
        assert not any(identity_provider.SECRET in log.read_text() for log in logs)
    finally:
        guest.stop()
        print(guest.log_ends())
