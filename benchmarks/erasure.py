"""How long an erasure takes, for a user whose memories are all in Postgres and Milvus.

    python -m benchmarks.erasure [--memories 10000]

It needs a running local stack. Most of its time goes into embedding the memories first.
"""

import argparse
import random
import time
import uuid
from contextlib import closing

from benchmarks.pipeline import settle
from mnemolog import Client
from mnemolog.infra.settings import load_settings
from mnemolog.infra.wiring import Wiring

SESSIONS = 100
WORDS = ("amber", "boat", "cedar", "delta", "ember", "fjord", "grove", "island", "kettle", "meadow")


def fill(client, users, memories):
    chance = random.Random(0)
    events = (
        {
            "user_id": user,
            "session_id": f"s{n % SESSIONS}",
            "text": f"{' '.join(chance.sample(WORDS, 4))} {n}",
        }
        for user in users
        for n in range(memories)
    )
    client.send(events, wait=True)
    settle(client)


def held(wiring, subject_id):
    """Memories in Postgres, and rows in Milvus."""
    with wiring.database.connection() as connection:
        query = "SELECT count(*) FROM memories WHERE subject = %s AND status <> 'deleted'"
        [(memories,)] = connection.execute(query, (subject_id,))
    return memories, len(wiring.vector_index.versions(wiring.spaces.active().id, subject_id))


def erase(client, label, **asked):
    """By the caller's clock, so with the round trips."""
    started = time.perf_counter()
    erasure = client.erase(**asked, wait=False)
    hidden = time.perf_counter() - started
    if erasure.status == "accepted":
        raise SystemExit("The request was answered before it was hidden.")
    while erasure.status != "purged":
        time.sleep(0.05)
        erasure = client.erasure(erasure.id)
    print(f"{label}: hidden in {1e3 * hidden:.0f} ms, purged in {time.perf_counter() - started:.1f} s")
    for receipt in erasure.receipts:
        after = (receipt.time - erasure.requested_at).total_seconds()
        print(f"  {receipt.sink}: {receipt.count:,} rows, after {after:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--memories", type=int, default=10_000)
    memories, user = parser.parse_args().memories, f"erasure-{uuid.uuid4().hex[:8]}"
    with Client(timeout=60) as client, closing(Wiring(load_settings())) as wiring:
        # One more session's worth, which goes first.
        fill(client, [user], memories + memories // (SESSIONS - 1))
        subject = wiring.keyring.subjects.find("default", user).id
        started = time.perf_counter()
        size = len(client.export(user_id=user))
        print(f"Export: {size / 1e6:.1f} MB in {time.perf_counter() - started:.1f} s")
        erase(client, "One session", scope="session", user_id=user, session_id="s0")
        settle(client)
        print("The user has {:,} memories, and {:,} rows in Milvus".format(*held(wiring, subject)))
        erase(client, "The user", user_id=user)
        if held(wiring, subject) != (0, 0):
            raise SystemExit("Something is left.")


if __name__ == "__main__":
    main()
