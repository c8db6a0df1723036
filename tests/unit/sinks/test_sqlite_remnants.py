import random
import re

from mnemolog.sinks.keyring.store import SqliteStore


def test_no_copy_of_a_deleted_value_survives_the_trees_rebalancing(tmp_path):
    chance, store = random.Random(0), SqliteStore(tmp_path / "keyring")
    live, deleted = {}, []
    for _ in range(40):
        with store.batch():
            for _ in range(100):
                path, secret = f"subjects/{chance.randbytes(16).hex()}", chance.randbytes(32).hex()
                store.create(path, {"key": secret, "user": "u" * chance.randrange(200)})
                live[path] = secret
            for path in chance.sample(sorted(live), 60):
                store.delete(path)
                deleted.append(live.pop(path))
    raw = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    pieces = {piece.decode() for piece in re.findall(rb"(?=([0-9a-f]{16}))", raw)}
    assert all(secret[:16] in pieces or secret[-16:] in pieces for secret in live.values())
    assert sum(secret[:16] in pieces or secret[-16:] in pieces for secret in deleted) == 0
