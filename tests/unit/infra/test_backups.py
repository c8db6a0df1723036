"""Restoring the keyring, which needs no server."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from mnemolog.infra.backups import Source, check_source, mirrored_store
from mnemolog.infra.settings import load_settings
from mnemolog.infra.wiring import open_keyring
from mnemolog.schemas.errors import SetupRequired

STORED = Path(__file__).parents[2] / "stored/format-1"
PASSPHRASE = (STORED / "passphrase").read_text().strip()


@pytest.fixture
def settings(tmp_path):
    return load_settings({"MNEMOLOG_HOME": str(tmp_path / "home")})


def test_the_mirror_beside_a_backup_is_found_and_stays_in_use(settings, tmp_path):
    keys = shutil.copytree(STORED / "keyring", tmp_path / "keys")
    shutil.copytree(STORED / "ledger", keys / "ledger")
    for _ in ("a new host", "again, after an interruption"):
        checked = check_source(settings, Source(STORED / "data", keys, PASSPHRASE))
        assert checked.ledger == keys / "ledger"
        checked.restore_keyring(settings)
    with closing(open_keyring(settings)) as keyring:
        assert [mirror.folder.parent for mirror in mirrored_store(keyring).mirrors()] == [checked.ledger]


def test_a_backup_with_no_mirror_restores_only_when_that_is_accepted(settings):
    source = (STORED / "data", STORED / "keyring", PASSPHRASE)
    with pytest.raises(SetupRequired, match="--accept-old-ledger"):
        check_source(settings, Source(*source))
    checked = check_source(settings, Source(*source, accept_old_ledger=True))
    checked.restore_keyring(settings)
    with closing(open_keyring(settings)) as keyring:
        assert keyring.root.id == checked.manifest.keyring
        assert len(keyring.store.names("subjects")) == 2
