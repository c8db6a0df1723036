"""Makes a small backup in today's format: `python -m tests.stored.sample tests/stored/format-N`.

Its keys and passphrase protect nothing but these made-up memories. Once a format is released its folder is
never made again.
"""

import json
import sys
import tempfile
from pathlib import Path

from mnemolog import Client
from tests.integration.harness import Stack
from tests.stored.fill_home import ERASED, EVENTS, TENANT, histories


def make(folder, home):
    folder.mkdir()
    (folder / "passphrase").write_text("only for this sample\n")
    stack = Stack(home, {"MNEMOLOG_KEYRING_LEDGER_MIRROR": str(folder / "ledger")})
    try:
        stack.start()
        with Client(stack.url, stack.key(TENANT, "sampler", "admin"), timeout=60) as client:
            client.send([event | {"source": "user", "ttl": 3e9} for event in EVENTS], wait=True)
            client.erase(user_id=ERASED, reference="sample-1")
            stack.settle()
            (folder / "expected.json").write_text(json.dumps(histories(client), indent=1))
        stack.cli("backup", folder / "data")
        stack.cli("backup", "--keyring", folder / "keyring", "--passphrase-file", folder / "passphrase")
    finally:
        stack.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        make(Path(sys.argv[1]).resolve(), Path(temporary, "home"))
