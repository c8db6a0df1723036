"""The keyring's two stores: what both promise, what only Vault can get wrong, and the move between them."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest

from mnemolog.infra.wiring import open_keyring
from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.move_to_vault import move
from mnemolog.sinks.keyring.store import SqliteStore
from mnemolog.sinks.keyring.vault import VaultStore
from tests.certificates import Certificates
from tests.integration.harness import Stack
from tests.unit.sinks.test_ledger import erase_user
from tests.vault_server import VaultServer, environment

NOW = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with VaultServer(tmp_path_factory.mktemp("vault")) as server:
        yield server


@pytest.fixture(params=["sqlite", "vault"])
def connect(request, tmp_path):
    """Opens the same store again, as another process would."""
    if request.param == "vault":
        kind, place = VaultStore, request.getfixturevalue("vault").address()
    else:
        kind, place = SqliteStore, tmp_path / "keyring.sqlite"
    opened = []
    yield lambda: opened.append(store := kind(place)) or store
    for store in opened:
        store.close()


def race(work, rivals):
    barrier = threading.Barrier(len(rivals))

    def run(rival):
        barrier.wait()
        return work(rival)

    with ThreadPoolExecutor(len(rivals)) as pool:
        return list(pool.map(run, rivals))


def erase(keyring, user):
    deletion = erase_user(keyring, "acme", user, None, "tester", NOW)
    keyring.ledger.shred(deletion)
    keyring.ledger.close(deletion)


def test_a_value_comes_back_as_it_was_last_put(connect):
    store, value = connect(), {"n": 2**63 - 1, "x": 0.1, "none": None, "list": ["家", {"a": True}]}
    assert store.get("a/1") is None
    store.put("a/1", {"old": 1})
    store.put("a/1", value)
    assert connect().get("a/1") == value
    assert store.create("a/2", {"at": NOW}) == store.get("a/2") == {"at": NOW.isoformat()}
    for _ in range(2):
        store.delete("a/1")
    assert (store.get("a/1"), store.paths()) == (None, ["a/2"])


def test_of_racing_creators_one_wins_and_all_are_told(connect):
    rivals = list(enumerate(connect() for _ in range(6)))
    for _ in ("a new path", "one that was discarded"):
        told = race(lambda rival: rival[1].create("links/x", {"by": rival[0]}), rivals)
        assert told == [connect().get("links/x")] * 6
        connect().discard("links/x", told[0])
        assert connect().get("links/x") is None


def test_discard_spares_a_newer_value(connect):
    store = connect()
    store.put("links/x", {"subject": "new"})
    store.discard("links/x", {"subject": "old"})
    store.discard("links/never", {"subject": "old"})
    assert store.get("links/x") == {"subject": "new"}


def test_any_text_in_a_path_names_only_itself(connect):
    store = connect()
    odd = ["../root", "..", ".", "", "a", "a/", "a/b", "A", "a?b", "a#b", "%61", "~61", "~", "a b", "家", "*"]
    for path in ("root", "ledger0/x", "ledger-x"):
        store.put(path, {"beside": True})
    assert [store.get(f"ledger/{name}") for name in (*odd, "x" * 70_000)] == [None] * (len(odd) + 1)
    store.each(lambda name: store.put(f"ledger/{name}", {"name": name}), odd)
    assert store.each(lambda name: store.get(f"ledger/{name}")["name"], odd) == odd
    assert (store.names("ledger"), store.names("nothing")) == (sorted(odd), [])
    assert len(store.paths()) == len(odd) + 3


def test_hosts_agree_on_subjects_and_on_their_erasure(connect, eventually):
    hosts, users = [Keyring(connect()) for _ in range(3)], [f"user-{n}" for n in range(20)]
    made = race(lambda host: [(s.id, s.user_id) for s in host.subjects.ensure("acme", users)], hosts)
    assert made[0] == made[1] == made[2]
    assert hosts[0].store.names("subjects") == sorted(id for id, _ in made[0])

    deletion = erase_user(hosts[0], "acme", users[0], "ticket-1", "tester", NOW)
    eventually(lambda: hosts[1].subjects.find("acme", users[0]) is None)
    hosts[2].ledger.shred(deletion)
    assert hosts[1].store.get(f"subjects/{deletion.subject}") is None
    assert hosts[1].subjects.ensure("acme", users[:1])[0].id != deletion.subject == made[0][0][0]
    for host in hosts:
        host.close()


def test_vault_keeps_no_version_of_what_was_replaced_or_deleted(vault):
    address = vault.address()

    def readable():
        answers = [vault.root.get(f"secret/data/{address.folder}/k?version={n}") for n in (1, 2, 3)]
        return [answer.status_code == 200 for answer in answers]

    with closing(VaultStore(address)) as store:
        for n in range(3):
            store.put("k", {"key": n})
        assert readable() == [False, False, True]
        store.delete("k")
    vault.post(f"secret/undelete/{address.folder}/k", {"versions": [1, 2, 3]})
    assert readable() == [False] * 3
    assert vault.root.get(f"secret/metadata/{address.folder}/k").status_code == 404


@pytest.mark.parametrize("outage", ["killed", "sealed"])
def test_an_outage_is_a_fault_to_retry(vault, outage):
    with closing(VaultStore(vault.address())) as store:
        store.put("erased/x", {"erasure": "1"})
        with getattr(vault, outage)():
            for call in (store.get, store.names, store.delete, lambda path: store.create(path, {})):
                with pytest.raises(ServiceUnavailable, match="keyring is unavailable"):
                    call("erased/x")
        assert store.get("erased/x") == {"erasure": "1"}


def test_what_an_operator_hid_or_unmounted_never_reads_as_missing(vault):
    vault.mount("brief")
    address = vault.address("brief")
    with closing(
        VaultStore(dataclasses.replace(address, token=vault.root.headers["X-Vault-Token"]))
    ) as store:
        store.put("erased/x", {"erasure": "1"})
        vault.root.delete(f"brief/data/{address.folder}/erased/x")
        with pytest.raises(ServiceUnavailable, match="undelete"):
            store.get("erased/x")
        vault.root.delete("sys/mounts/brief")
        with pytest.raises(ServiceUnavailable, match="no secrets engine"):
            store.get("erased/x")


def test_a_wrong_set_up_is_named(vault, tmp_path):
    vault.mount("old", version=1)
    vault.mount("fading")
    vault.post("fading/config", {"delete_version_after": "24h"})
    good = vault.address()
    for cause, address in {
        "version 2": vault.address("old"),
        "delete_version_after": vault.address("fading"),
        "refused the token": dataclasses.replace(good, folder="another"),
        "malformed": dataclasses.replace(good, token=f"{good.token}\nX"),
        "certificate": dataclasses.replace(good, ca_file=Certificates(tmp_path).authority),
        "token_file": dataclasses.replace(good, token=None, token_file=tmp_path / "missing"),
    }.items():
        with closing(VaultStore(address)) as store, pytest.raises(ServiceUnavailable, match=cause) as raised:
            store.get("root")
        assert good.token not in str(raised.value)


def test_a_new_token_in_the_file_is_taken_up(vault, tmp_path):
    first, file = vault.address(), tmp_path / "token"
    file.write_text(f"{first.token}\n")
    with closing(VaultStore(dataclasses.replace(first, token=None, token_file=file))) as store:
        store.put("a", {"n": 1})
        file.write_text(vault.token(first.mount, first.folder))
        vault.post("auth/token/revoke", {"token": first.token})
        assert store.get("a") == {"n": 1}


def test_the_command_moves_everything_and_leaves_the_file_useless(vault, tmp_path):
    before, after = Stack(tmp_path), Stack(tmp_path, environment(vault.address()))
    key = before.key("acme")
    with closing(open_keyring(before.settings)) as old:
        alice, _ = old.subjects.ensure("acme", ["alice", "bob"])
        erase(old, "bob")
        entries = {path: old.store.get(path) for path in old.store.paths()}
        with pytest.raises(SetupRequired, match="keyring move"):
            open_keyring(after.settings)

        assert f"Moved {len(entries)} entries" in after.cli("keyring", "move").stdout
        for _ in ("on its open connection", "on a new one"):
            with pytest.raises(ServiceUnavailable):
                old.subjects.ensure("acme", ["carol"])
    left = b"".join(file.read_bytes() for file in before.settings.keyring_path.parent.iterdir())
    assert not any(
        s.encode() in left for s in (entries[f"subjects/{alice.id}"]["key"], entries["root"]["secret"])
    )
    assert "has been moved" in after.cli("keyring", "move").stdout
    with closing(open_keyring(after.settings)) as new:
        assert {path: new.store.get(path) for path in new.store.paths()} == entries
        assert new.subjects.find("acme", "alice").id == alice.id
        assert new.credentials.authenticate(key).tenant == "acme"


@pytest.mark.parametrize("broken", ["retire", "delete"])
def test_an_interrupted_move_is_unusable_and_brings_no_one_back(vault, tmp_path, monkeypatch, broken):
    def cut(*_):
        raise KeyboardInterrupt

    address = vault.address()
    with (
        closing(Keyring(SqliteStore(tmp_path / "k"))) as old,
        closing(VaultStore(address, moving=True)) as target,
    ):
        alice, bob = old.subjects.ensure("acme", ["alice", "bob"])
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(old.store if broken == "retire" else target, broken, cut)
            move(old.store, target)
        with closing(VaultStore(address)) as early, pytest.raises(ServiceUnavailable, match="partly"):
            early.get("root")
        if broken == "retire":
            erase(old, "bob")
        move(old.store, target)
    with closing(VaultStore(address)) as new:
        assert set(new.names("subjects")) == ({alice.id} if broken == "retire" else {alice.id, bob.id})


def test_a_move_never_overwrites_another_keyring(vault, tmp_path):
    with (
        closing(Keyring(SqliteStore(tmp_path / "k"))) as ours,
        closing(Keyring(VaultStore(vault.address(), moving=True))) as theirs,
    ):
        assert ours.root.id != theirs.root.id
        with pytest.raises(SetupRequired, match="already holds"):
            move(ours.store, theirs.store)
        assert ours.store.paths() == theirs.store.paths() == ["root"]
