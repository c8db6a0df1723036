"""One tenant's waited writes while another floods the events topic with records of one event.

    python -m benchmarks.flood DATA [--rate 3000] [--users 1000] [--writes 150]

It starts a local stack of its own. The flood goes straight to Kafka, faster than ingest decides it.
"""

import argparse
import itertools
import multiprocessing
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.settling import settle
from mnemolog import Client
from mnemolog.infra.wiring import Wiring
from mnemolog.schemas.envelope import entry, pack
from mnemolog.schemas.event import Event, new_id
from mnemolog.schemas.lease import Lease
from tests.integration.harness import temporary_stack

PAUSE_SECONDS, TICK_SECONDS, HEAD_START_SECONDS = 0.1, 0.02, 3


def flood(settings, key, texts, options, started):
    """Sealed beforehand, since a real flood's sender has cores of its own."""
    with closing(Wiring(settings)) as wiring:
        writer, kafka = wiring.keyring.credentials.authenticate(key), wiring.stores.kafka
        subjects = wiring.keyring.subjects.ensure(writer.tenant, [f"u{n}" for n in range(options.users)])
        leases = [(subject.user_id, Lease.grant(subject, writer.id, new_id())) for subject in subjects]
        seconds = HEAD_START_SECONDS + 2 * PAUSE_SECONDS * options.writes
        pairs = zip(itertools.cycle(leases), itertools.cycle(texts))
        records = [
            next(pack(lease, [entry(Event(user_id=user, text=text).encode(), datetime.now(UTC))])).record
            for (user, lease), text in itertools.islice(pairs, int(options.rate * seconds))
        ]
        started.set()
        start, step = time.monotonic(), int(options.rate * TICK_SECONDS)
        for at in range(0, len(records), step):
            time.sleep(max(0, start + at / options.rate - time.monotonic()))
            for record in records[at : at + step]:
                kafka.send(kafka.topics.events, record)


def waited_writes(client, user, turns):
    """Their p50 and p95, in milliseconds."""
    seconds = []
    for turn in turns:
        started = time.perf_counter()
        [outcome] = client.send([turn.event(user)], wait=True)
        seconds.append(time.perf_counter() - started)
        if outcome.status == "accepted":
            raise SystemExit(f"Write {len(seconds)} was not decided in time.")
        time.sleep(PAUSE_SECONDS)
    return 1000 * np.percentile(seconds, (50, 95))


def measure(stack, options):
    corpora, processes = datasets.locomo(options.data), multiprocessing.get_context("spawn")
    turns, texts = corpora[0].turns[: options.writes], [turn.text for one in corpora for turn in one.turns]
    started = processes.Event()
    sender = processes.Process(
        target=flood, args=(stack.settings, stack.key("flooding"), texts, options, started), daemon=True
    )
    with Client(stack.url, stack.api_key, timeout=60) as client, closing(Wiring(stack.settings)) as wiring:
        client.send([turn.event("warm") for turn in turns], wait=True)
        settle(client)
        idle = waited_writes(client, "idle", turns)
        print(f"Idle: p50 {idle[0]:.1f} ms, p95 {idle[1]:.1f} ms", flush=True)
        sender.start()
        if not started.wait(120):
            raise SystemExit("The flood did not start.")
        time.sleep(HEAD_START_SECONDS)
        first = wiring.stores.undecided()
        flooded = waited_writes(client, "flooded", turns)
        last = wiring.stores.undecided()
        sender.terminate()
    print(
        f"Behind {first:,} to {last:,} records of the flood: p50 {flooded[0]:.1f} ms, p95 {flooded[1]:.1f} ms"
    )
    print(f"That p95 is {flooded[1] / idle[1]:.1f} times the idle one")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    for name, default in {"rate": 3_000, "users": 1_000, "writes": 150}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with temporary_stack() as stack:
        measure(stack, options)


if __name__ == "__main__":
    main()
