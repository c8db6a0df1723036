"""One broker that demands SASL over TLS, and allows only what docs/operations.md grants."""

import re

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AclBinding,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from mnemolog import Client, Producer
from mnemolog.infra.settings import KafkaSettings
from mnemolog.infra.topics import admin_client
from tests.certificates import Certificates
from tests.clusters.brokers import Brokers
from tests.integration.harness import Stack, eventually
from tests.vault_server import OPERATIONS

# Connect's copy passes through a properties file and JAAS, each with escapes of its own.
PASSWORDS = {"mnemolog": 'a "pass" \\word=;#', "agent": "the-agents-password"}
MODULES = "org.apache.kafka.common.security"


def documented_acls():
    row = r"^\| `(\w+)` \| (Topic|Group)s? `([\w.-]+)(\*?)` \| ([\w, ]+) \|"
    for user, kind, name, star, operations in re.findall(row, OPERATIONS.read_text(), re.MULTILINE):
        for operation in operations.split(", "):
            spelled = re.sub(r"(?<=.)([A-Z])", r"_\1", operation)
            yield AclBinding(
                kind, name, "prefixed" if star else "literal", f"User:{user}", "*", spelled, "allow"
            )


@pytest.fixture(scope="module")
def login(tmp_path_factory):
    """Gives the Kafka settings of a user."""
    folder = tmp_path_factory.mktemp("secured")
    certificates = Certificates(folder)

    def secure(port, controller):
        return {
            "listeners": f"SECURE://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": f"SECURE://127.0.0.1:{port}",
            "listener.security.protocol.map": "SECURE:SASL_SSL,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "SECURE",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "listener.name.secure.plain.sasl.jaas.config": f"{MODULES}.plain.PlainLoginModule required "
            'username="root" password="root" user_root="root";',
            "listener.name.secure.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule "
            "required;",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": certificates.server,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificates.authority,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:root;User:ANONYMOUS",  # the second is the controller's own listener
        }

    def login(user, password=None, mechanism="SCRAM-SHA-512"):
        return {
            "servers": brokers.servers,
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": mechanism,
            "username": user,
            "password": password or PASSWORDS[user],
            "ca_file": str(certificates.authority),
        }

    with Brokers(folder / "brokers", 1, secure) as brokers:
        root = admin_client(KafkaSettings(**login("root", "root", "PLAIN")))
        scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        users = [UserScramCredentialUpsertion(user, scram, word.encode()) for user, word in PASSWORDS.items()]
        for made in (root.alter_user_scram_credentials(users), root.create_acls(list(documented_acls()))):
            for future in made.values():
                future.result()
        yield login


def variables(kafka):
    return {f"MNEMOLOG_KAFKA_{name.upper()}": value for name, value in kafka.items()}


def test_a_memory_is_written_recalled_and_erased(login, home, monkeypatch):
    stack = Stack(home, variables(login("mnemolog")))
    stack.start()
    memory = Client(stack.url, stack.api_key, timeout=60)
    for name, value in variables(login("agent")).items():
        monkeypatch.setenv(name, value)
    with Producer(stack.url, stack.api_key) as producer:
        assert producer.emit(user_id="alice", text="My dog is called Mochi").outcome(60).status == "applied"
    assert memory.remember("I live in Lyon", user_id="alice").status == "applied"
    stack.settle()
    recalled = eventually(lambda: (found := memory.recall("宠物狗", user_id="alice")).memories and found)
    assert "Mochi" in recalled.memories[0].text
    assert memory.dead_letters() == []
    assert memory.erase(user_id="alice").status == "purged"
    stack.cli("prepare")
    stack.await_health()
    assert not any(PASSWORDS["mnemolog"] in log.read_text() for log in (home / "logs").iterdir())

    agent = admin_client(KafkaSettings(**login("agent")))
    assert list(agent.list_topics(timeout=30).topics) == ["mnemolog.events"]
    with pytest.raises(KafkaException, match="AUTHORIZATION"):
        agent.delete_topics(["mnemolog.events"])["mnemolog.events"].result()


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"password": "not-the-password"}, "refused the user name or password"),
        ({"ca_file": ""}, "TLS handshake"),
        ({"security_protocol": "PLAINTEXT"}, "TLS and SASL settings"),
        ({"username": "agent", "password": PASSWORDS["agent"]}, "refused to set up"),
    ],
)
def test_a_wrong_login_is_explained(login, tmp_path, wrong, cause):
    settings = login("mnemolog") | wrong
    failed = Stack(tmp_path, variables(settings)).cli("prepare", "--wait", 3, check=False)
    assert failed.returncode == 1
    assert cause in failed.stderr
    assert settings["password"] not in failed.stderr
