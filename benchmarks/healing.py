"""How long a stack takes to fill a lost Milvus and a lost Valkey again, with no operator.

    python -m benchmarks.healing [--memories 10000] [--users 100]

It starts a stack of its own. One user is erased while Milvus is away.
"""

import argparse
import shutil
import signal
import time
from contextlib import closing

from benchmarks.erasure import fill
from mnemolog import Client
from mnemolog.infra.wiring import Wiring, build_cache
from tests.integration.harness import eventually, temporary_stack

PATIENCE = 1_800


def lose_milvus(stack, client, wiring, subjects):
    space, began = wiring.spaces.active().id, time.monotonic()
    before = wiring.vector_index.versions_of(space, subjects)
    stack.state.parts["milvus"].process.send(signal.SIGSTOP)
    shutil.rmtree(stack.home / "milvus/data")
    erasure = client.erase(user_id="leaving", wait=False)
    stack.kill("milvus")
    eventually(lambda: client.erasure(erasure.id).status == "purged", PATIENCE)
    print(f"The erasure is purged after {time.monotonic() - began:.0f} s")
    stack.await_health(PATIENCE)
    seconds = time.monotonic() - began
    if wiring.vector_index.versions_of(space, subjects) != before:
        raise SystemExit("The status is healthy, but Milvus differs.")
    print(f"Milvus has its {sum(map(len, before.values())):,} rows again after {seconds:.0f} s")


def lose_valkey(cache, subjects):
    keys, began = list(map(cache.key, subjects)), time.monotonic()
    before = cache.client.exists(*keys)
    cache.client.flushall()
    eventually(lambda: cache.client.exists(*keys) == before, PATIENCE)
    print(f"Valkey has its {before:,} users again after {time.monotonic() - began:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--memories", type=int, default=10_000)
    parser.add_argument("--users", type=int, default=100)
    options = parser.parse_args()
    users = [f"user-{number}" for number in range(options.users)]
    with (
        temporary_stack() as stack,
        Client(stack.url, stack.api_key, timeout=60) as client,
        closing(Wiring(stack.settings)) as wiring,
        closing(build_cache(wiring)) as cache,
    ):
        fill(client, [*users, "leaving"], options.memories // options.users)
        subjects = [wiring.keyring.subjects.find("default", user).id for user in users]
        lose_milvus(stack, client, wiring, subjects)
        lose_valkey(cache, subjects)


if __name__ == "__main__":
    main()
