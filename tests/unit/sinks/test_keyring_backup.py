"""The keyring's backups and the ledger's mirror, on real files."""

import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from mnemolog.schemas.errors import InvalidRequest, SetupRequired
from mnemolog.sinks.keyring import Keyring, backup
from mnemolog.sinks.keyring.mirror import Mirror, Mirrored
from mnemolog.sinks.keyring.store import SqliteStore

PASSPHRASE = "a long enough passphrase"


@pytest.fixture
def keyring(tmp_path):
    with closing(Keyring(Mirrored(SqliteStore(tmp_path / "keyring.sqlite"), tmp_path / "mirror"))) as keyring:
        keyring.ann, keyring.eve = keyring.subjects.ensure("t", ["ann", "eve"])
        yield keyring


def erase(keyring, subject):
    keyring.ledger.erase_subject("t", subject.id, "tester")


def entries_of(keyring):
    return {path: keyring.store.get(path) for path in keyring.store.paths()}


def test_a_backup_from_before_an_erasure_is_restored_without_the_key(keyring, tmp_path):
    key = keyring.store.get(f"subjects/{keyring.eve.id}")["key"].encode()
    file, _ = backup.write_backup(keyring.store, tmp_path / "keys", PASSPHRASE, 30)
    erase(keyring, keyring.eve)
    api_key = keyring.credentials.create("t", "later", "reader")

    entries = backup.made_current(backup.read_backup(file.parent, PASSPHRASE), tmp_path / "mirror")
    with closing(Keyring(SqliteStore(tmp_path / "new.sqlite"))) as restored:
        backup.install(restored.store, entries)
        assert restored.subjects.find("t", "ann").id == keyring.ann.id
        assert restored.subjects.find("t", "eve") is None and restored.subjects.is_erased(keyring.eve.id)
        assert restored.credentials.authenticate(api_key).agent == "later"
        backup.add_missing_keys(restored.store, backup.read_backup(file, PASSPHRASE))
    for each in (file, tmp_path / "new.sqlite", *(tmp_path / "mirror").rglob("*.json")):
        assert key not in each.read_bytes()
    with pytest.raises(InvalidRequest, match="passphrase is wrong"):
        backup.read_backup(file, PASSPHRASE + "!")


def test_old_backups_expire_and_other_files_stay(keyring, tmp_path):
    folder, today = tmp_path / "keys", datetime.now(UTC).strftime("%Y%m%d")
    folder.mkdir()
    kept = [f"keyring-{today}T000000.000000Z.sealed", "notes.txt"]
    for name in (*kept, "keyring-20200101T000000.000000Z.sealed"):
        (folder / name).touch()
    with pytest.raises(InvalidRequest, match="at least 12"):
        backup.write_backup(keyring.store, folder, "short", 30)
    file, removed = backup.write_backup(keyring.store, folder, PASSPHRASE, 30)
    assert removed == 1 and {each.name for each in folder.iterdir()} == {*kept, file.name}


def test_a_mirror_that_is_stale_changed_or_anothers_is_refused(keyring, tmp_path):
    erase(keyring, keyring.ann)
    shutil.copytree(tmp_path / "mirror", tmp_path / "stale")
    erase(keyring, keyring.eve)
    with pytest.raises(SetupRequired, match="not current"):
        backup.made_current(entries_of(keyring), tmp_path / "stale")
    with pytest.raises(SetupRequired, match="no ledger of this keyring"):
        backup.made_current(entries_of(keyring), tmp_path)
    file = next(each for each in (tmp_path / "mirror").rglob("*.json") if b'"erased/' in each.read_bytes())
    file.write_bytes(file.read_bytes().replace(b'"erased/', b'"erased/0'))
    with pytest.raises(SetupRequired, match="is damaged"):
        backup.made_current(entries_of(keyring), tmp_path / "mirror")


def test_an_erasure_goes_through_while_the_mirror_is_away_and_is_copied_later(keyring, tmp_path, caplog):
    (tmp_path / "mirror").write_text("not a folder")
    erase(keyring, keyring.eve)
    assert keyring.subjects.is_erased(keyring.eve.id) and "mirror is behind" in caplog.text
    (tmp_path / "mirror").unlink()
    [mirror] = keyring.store.mirrors()
    assert mirror.catch_up(keyring.store.inner) > 0
    assert f"erased/{keyring.eve.id}" in mirror.read()
    assert mirror.catch_up(keyring.store.inner) == 0


def test_a_running_process_follows_a_mirror_that_a_backup_adds(keyring, tmp_path):
    with closing(Mirrored(SqliteStore(tmp_path / "keyring.sqlite"), None)) as other_process:
        other_process.add_mirror(tmp_path / "disk/ledger", timedelta(30))
    erase(keyring, keyring.eve)
    assert f"erased/{keyring.eve.id}" in Mirror(tmp_path / "disk/ledger", keyring.root).read()

    # An unmounted disk gets no folder in its place, and catches up when it is back.
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    erase(keyring, keyring.ann)
    keyring.store.catch_up()
    assert not (tmp_path / "disk").exists()
    (tmp_path / "unmounted").rename(tmp_path / "disk")
    assert keyring.store.catch_up() > 0
    assert f"erased/{keyring.ann.id}" in Mirror(tmp_path / "disk/ledger", keyring.root).read()
