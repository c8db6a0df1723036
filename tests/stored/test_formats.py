"""What each format stored opens, whole, in today's code."""

import json
import shutil
from pathlib import Path

import pytest

from mnemolog import Client
from tests.integration.harness import Stack
from tests.stored.fill_home import TENANT, histories


@pytest.mark.parametrize("format", ["format-1"])
def test_a_backup_restores_with_its_history_its_chains_and_its_erasures(format, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name(format), tmp_path / format)
    stack = Stack(tmp_path / "home")
    try:
        keys = ("--keyring", folder / "keyring", "--passphrase-file", folder / "passphrase")
        stack.cli("restore", folder / "data", "--ledger", folder / "ledger", *keys)
        stack.start()
        with Client(stack.url, stack.key(TENANT, "sampler", "admin"), timeout=60) as client:
            assert histories(client) == json.loads((folder / "expected.json").read_text())
            assert client.verify().ok
            assert client.erasure(reference="sample-1").status == "purged"
            stack.settle()
            assert "Berlin" in client.recall("Where does she live?", user_id="alice").memories[0].text
            assert "羽毛球" in client.recall("羽毛球", user_id="小林").memories[0].text
            assert (
                client.remember(user_id="alice", key="order/5821", value=3, expected_version=2).version == 3
            )
    finally:
        stack.stop()
