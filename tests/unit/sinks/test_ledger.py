"""The keyring's side of an erasure."""

import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable
from mnemolog.sinks.keyring import Keyring, subjects
from mnemolog.sinks.keyring.store import SqliteStore


def now():
    return datetime.now(UTC)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "keyring.sqlite"


@pytest.fixture
def keyring(path):
    with closing(Keyring(SqliteStore(path))) as keyring:
        yield keyring


def erase_user(keyring, tenant, user, reference, operator, now):
    ledger = keyring.ledger
    return ledger.record_user(ledger.draft(tenant, "user", reference, operator, now), user).deletion


def finish(keyring, deletion):
    keyring.ledger.shred(deletion)
    keyring.ledger.close(deletion)


def test_the_key_goes_at_once_and_the_hash_of_the_id_after_its_time(keyring, path):
    ann, bob = keyring.subjects.ensure("acme", ["ann", "bob"])
    key, link = keyring.store.get(f"subjects/{ann.id}")["key"], keyring.root.link("acme", "ann")
    deletion = erase_user(keyring, "acme", "ann", "ticket", "dpo", now())
    finish(keyring, deletion)
    assert key.encode() not in path.read_bytes() and link[:16].encode() in path.read_bytes()
    assert keyring.subjects.by_id(ann.id) is None and keyring.subjects.members("acme") == [bob.id]

    assert keyring.ledger.shredder.expire_tombstones(deletion.requested_at) == 0
    assert keyring.subjects.erased_at("acme", "ann") == deletion.requested_at
    assert keyring.ledger.shredder.expire_tombstones(now()) == 1
    assert link[:16].encode() not in path.read_bytes() and keyring.subjects.erased_at("acme", "ann") is None
    assert list(keyring.ledger.entries()) == [deletion] and keyring.subjects.by_id(ann.id) is None
    # Nothing says any more whom the reference was for, so it must not pass for anyone's erasure.
    with pytest.raises(InvalidRequest, match="reference"):
        erase_user(keyring, "acme", "bob", "ticket", "dpo", now())


def test_the_end_of_a_tombstone_leaves_a_user_who_came_back(keyring):
    finish(keyring, deletion := erase_user(keyring, "acme", "ann", None, "dpo", now()))
    [back] = keyring.subjects.ensure("acme", ["ann"])
    assert deletion.found_nothing and back.not_before == deletion.requested_at
    keyring.ledger.shredder.expire_tombstones(now())
    keyring.subjects.cache.drop([back.id])
    found = keyring.subjects.find("acme", "ann")
    assert (found.id, found.not_before) == (back.id, None)


def test_a_second_request_waits_for_the_first_and_a_later_one_finds_nothing(keyring):
    [ann] = keyring.subjects.ensure("acme", ["ann"])
    first, second = (erase_user(keyring, "acme", "ann", name, "dpo", now()) for name in "12")
    assert first.subject == second.subject == ann.id and first.id != second.id
    finish(keyring, first)
    finish(keyring, second)
    assert erase_user(keyring, "acme", "ann", "3", "dpo", now()).found_nothing


def test_an_erasure_that_found_nothing_leaves_its_reference_usable(keyring):
    def erase(user):
        return keyring.ledger.record_user(keyring.ledger.draft("acme", "user", "ticket", "dpo", now()), user)

    typo, early = erase("Bob"), erase("bob")
    assert [erase("Bob"), erase("bob")] == [(typo.deletion, True), (early.deletion, True)]
    [bob] = keyring.subjects.ensure("acme", ["bob"])
    real = erase("bob")
    assert (real.deletion.subject, real.repeated, erase("bob")) == (bob.id, False, (real.deletion, True))
    assert keyring.ledger.under("acme", "ticket") == [typo.deletion, early.deletion, real.deletion]
    with pytest.raises(InvalidRequest, match="reference"):
        erase("ann")


def test_a_reference_names_one_erasure_whatever_its_scope(keyring):
    def record(scope, **what):
        return keyring.ledger.record(
            keyring.ledger.draft("acme", scope, "ticket", "dpo", now(), **what)
        ).deletion

    first = record("agent", agent_id="bot", spans_tenant=True)
    assert record("agent", agent_id="bot", spans_tenant=True) == first
    for again in (
        lambda: record("agent", agent_id="other", spans_tenant=True),
        lambda: record("tenant", spans_tenant=True),
        lambda: erase_user(keyring, "acme", "ann", "ticket", "dpo", now()),
    ):
        with pytest.raises(InvalidRequest, match="reference"):
            again()
    assert erase_user(keyring, "other", "ann", "ticket", "dpo", now()).id != first.id


def test_a_tenants_erasure_spares_whoever_came_after_it_however_often_it_runs(keyring):
    old = keyring.subjects.ensure("acme", ["ann", None])
    [neighbour] = keyring.subjects.ensure("acme2", ["ann"])
    deletion = keyring.ledger.record(
        keyring.ledger.draft("acme", "tenant", None, "dpo", now(), spans_tenant=True)
    ).deletion
    finish(keyring, deletion)
    [new] = keyring.subjects.ensure("acme", ["ann"])
    finish(keyring, deletion)
    assert [keyring.subjects.by_id(subject.id) for subject in old] == [None, None]
    assert keyring.store.names("subjects") == sorted([new.id, neighbour.id])
    assert (new.not_before, neighbour.not_before) == (deletion.requested_at, None)


def test_the_age_of_the_oldest_open_erasure(keyring):
    assert keyring.ledger.oldest_open_seconds() == 0
    old = erase_user(keyring, "acme", "ann", None, "dpo", now() - timedelta(hours=2))
    erase_user(keyring, "acme", "bob", None, "dpo", now() - timedelta(minutes=1))
    assert 7_200 <= keyring.ledger.oldest_open_seconds() < 7_260
    finish(keyring, old)
    assert 60 <= keyring.ledger.oldest_open_seconds() < 120


@pytest.mark.parametrize("keyring_down", [False, True])
def test_another_process_drops_its_copy_of_the_key(keyring, path, monkeypatch, keyring_down):
    def away(*_):
        raise ServiceUnavailable("away")

    with closing(Keyring(SqliteStore(path))) as other:
        [ann], dropped = other.subjects.ensure("acme", ["ann"]), []
        other.subjects.cache.on_drop(dropped.append)
        if keyring_down:
            monkeypatch.setattr(subjects, "GRACE_SECONDS", 0.3)
            monkeypatch.setattr(other.store, "names", away)
        erase_user(keyring, "acme", "ann", None, "dpo", now())
        deadline = time.monotonic() + 30
        while not dropped and time.monotonic() < deadline:
            time.sleep(0.02)
        assert dropped[0] == ann.id and other.subjects.cache.by_id(ann.id) is None
