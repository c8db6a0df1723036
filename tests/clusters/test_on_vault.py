"""A stack moves its keyring to Vault, rides out Vault's death, and erases from it."""

import pytest

from mnemolog import Client, Producer
from mnemolog.schemas.errors import ServiceUnavailable
from tests.integration.harness import Stack
from tests.vault_server import VaultServer, environment


@pytest.fixture
def vault(tmp_path):
    with VaultServer(tmp_path / "vault") as server:
        yield server


def test_the_stack_runs_on_vault(vault, home):
    address = vault.address()
    before, stack = Stack(home), Stack(home, environment(address))
    before.start()
    key = before.api_key
    Client(before.url, key, timeout=60).remember("I live in Lyon", user_id="alice")
    assert "mnemolog down" in stack.cli("keyring", "move", check=False).stderr
    before.stop()
    stack.cli("keyring", "move")
    assert "moved to Vault" in before.cli("keys", "create", "--agent", "a", check=False).stderr
    stack.start()

    def keys():
        return set(
            vault.root.get(f"secret/metadata/{address.folder}/subjects?list=true").json()["data"]["keys"]
        )

    memory = Client(stack.url, key, timeout=60)
    assert "Lyon" in memory.recall("Where do I live?", user_id="alice").context
    known = keys()
    crowd = [{"user_id": f"user-{n}", "key": "seat", "value": n} for n in range(100)]
    assert {each.status for each in memory.send(crowd, wait=True)} == {"applied"}
    assert len(keys() - known) == 100

    with Producer(stack.url, key) as producer:
        producer.emit(user_id="alice", text="I take a lease with this").wait(60)
        with vault.killed():
            # The lease still holds, so this reaches Kafka, and must wait there.
            with pytest.raises(ServiceUnavailable, match="keyring"):
                Client(stack.url, key, retries=0).remember("I am new here", user_id="bob")
            waiting = producer.emit(user_id="alice", text="My cat is called Mochi")
            waiting.wait(30)
        assert waiting.outcome(60).status == "applied"
    assert memory.dead_letters() == []

    known = keys()
    assert memory.erase(user_id="alice").status == "purged"
    assert len(known - keys()) == 1
    assert memory.recall("Lyon", user_id="alice").memories == []
    stack.settle()
    assert not any(address.token in log.read_text() for log in (home / "logs").iterdir())
