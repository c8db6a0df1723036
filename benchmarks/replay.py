"""How fast the log is replayed and verified, through the service, on LoCoMo's turns.

    python -m benchmarks.replay PATH/TO/LOCOMO [--events 20000] [--each 1000]

It needs a running local stack, works in a tenant of its own, and erases its users when it ends. The embed
worker is stopped meanwhile: replay keeps the stored vectors, and making them would take minutes.
"""

import argparse
import os
import time
import uuid
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

from benchmarks import datasets
from mnemolog import Client
from mnemolog.infra.keys import create_key
from mnemolog.infra.settings import load_settings
from mnemolog.infra.stack.control import Stack
from mnemolog.infra.wiring import Wiring

BATCH = 500
OWN = "subject IN (SELECT id FROM subjects WHERE tenant = %s)"


def fill(client, turns, events, each):
    made = [
        turn.event(f"user-{at // each}") | {"id": str(at)}
        for at, turn in enumerate(islice(cycle(turns), events))
    ]
    for start in range(0, events, BATCH):
        client.send(made[start : start + BATCH], wait=True)


def timed(label, events, work):
    started = time.perf_counter()
    found = work()
    seconds = time.perf_counter() - started
    print(f"{label}: {seconds:.2f} s, {events / seconds:,.0f} events/s")
    if not found.ok:
        raise SystemExit(f"It did not come out whole: {found}")
    return found


def measure(client, database, tenant, events):
    timed("Verify", events, client.verify)
    before = timed("Replay, comparing only", events, lambda: client.replay(dry_run=True))
    with database.connection() as connection:
        connection.execute(f"DELETE FROM memories WHERE {OWN}", (tenant,))
    after = timed("Replay, with every memory lost", events, client.replay)
    print(f"{after.events:,} events of {after.subjects:,} users; {after.differing:,} memories rebuilt")
    print(f"The same digest as before: {after.after_digest == before.before_digest}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--events", type=int, default=20_000)
    parser.add_argument("--each", type=int, default=1_000, help="events for each user")
    options = parser.parse_args()
    turns = [turn for corpus in datasets.locomo(options.locomo) for turn in corpus.turns]
    settings, stack, tenant = load_settings(), Stack(os.environ), f"bench-{uuid.uuid4().hex[:8]}"
    key = create_key(settings, tenant, "benchmark", "admin")
    with Client(api_key=key, timeout=120) as client, closing(Wiring(settings)) as wiring:
        stack.stop(["embed"])
        try:
            fill(client, turns, options.events, options.each)
            time.sleep(5)  # for the sinks to come to rest
            print(f"Load average before: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")
            measure(client, wiring.database, tenant, options.events)
        finally:
            client.erase(scope="tenant", tenant=tenant, wait=False)
            stack.up(lambda _: None)


if __name__ == "__main__":
    main()
