"""Clients run through seeded faults, and the checker holds their history against the promises.

CHAOS_SEED, CHAOS_EVENTS and CHAOS_FAULTS size the run; CHAOS_ONLY names the faults to draw from.
"""

import os
import random
import shutil
import time
from collections import Counter
from contextlib import closing

import pytest

from mnemolog.infra.wiring import Wiring
from tests.chaos.checker import check
from tests.chaos.ending import read_ending
from tests.chaos.faults import Faults
from tests.chaos.workload import Workload
from tests.integration.harness import Stack

pytestmark = pytest.mark.timeout(7200)

SEED = int(os.environ.get("CHAOS_SEED", 1))
# Postgres holds two of the guards as well. These statements take its part away.
GUARDS = {
    "compare-and-swap": ("stale swap won", []),
    "event-ids": ("applied twice", ["ALTER TABLE log DROP CONSTRAINT log_subject_event_hash_key"]),
    "fence": ("brought back", ["DROP FUNCTION refuse_past_fence CASCADE"]),
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Always a stack of its own: the last tests leave its schema without its guards."""
    stack = Stack(tmp_path_factory.mktemp("chaos") / "home")
    try:
        stack.start()
        yield stack
    finally:
        stack.stop()
        for data in ("kafka", "postgres", "milvus"):
            shutil.rmtree(stack.home / data, ignore_errors=True)


def run(stack, tenant, events, count, only=(), turned_off=None):
    chance = random.Random(SEED)
    with closing(Wiring(stack.settings)) as wiring:
        workload = Workload(stack, tenant, wiring.keyring, SEED)
        with Faults(stack, wiring.stores.kafka, workload, chance, turned_off) as faults:
            # Every kind comes once before any comes again.
            kinds = list(only or faults.by_name)
            plan = [kind for _ in range(count) for kind in chance.sample(kinds, len(kinds))][:count]
            began = time.monotonic()
            workload.start()
            try:
                for kind in plan:
                    workload.allow(-(-events // count))
                    time.sleep(chance.uniform(0.5, 2))
                    print(f"{time.monotonic() - began:5.0f} s  {kind}", flush=True)
                    faults.by_name[kind]()
                workload.finish()
            finally:
                workload.abandon()
            anomalies = check(workload.calls, read_ending(stack, wiring, tenant, workload))
    results = Counter((call.kind, call.result) for call in workload.calls)
    print(", ".join(f"{count:,} {kind} {result}" for (kind, result), count in sorted(results.items())))
    print(
        f"Seed {SEED}, {time.monotonic() - began:.0f} s; anomalies:", dict(Counter(k for k, _ in anomalies))
    )
    assert results["write", "done"] >= events and results["swap", "done"] and results["erase", "done"]
    return anomalies


def test_the_promises_hold(stack):
    events, count = int(os.environ.get("CHAOS_EVENTS", 100_000)), int(os.environ.get("CHAOS_FAULTS", 50))
    only = list(filter(None, os.environ.get("CHAOS_ONLY", "").split(",")))
    assert run(stack, "chaos", events, count, only)[:20] == []


@pytest.mark.parametrize("guard", GUARDS)
def test_the_checker_notices_a_guard_that_is_off(stack, guard):
    anomaly, statements = GUARDS[guard]
    stack.stop("ingest")
    with closing(Wiring(stack.settings)) as wiring, wiring.database.connection() as connection:
        for statement in statements:
            connection.execute(statement)
    faults = ["stall"] * 2 if guard == "fence" else ["cut after commit"] * 3
    assert anomaly in {kind for kind, _ in run(stack, f"without-{guard}", 600, len(faults), faults, guard)}
