"""What upkeep costs: its CPU at rest and in a bulk import, and a live write's latency during a sweep.

python -m benchmarks.upkeep [--home HOME]      with no home, on a new stack
"""

import argparse
import statistics
import subprocess
import time
from contextlib import ExitStack, closing

import psutil

from mnemolog import Producer
from mnemolog.infra.wiring import Wiring
from mnemolog.infra.workers import LOCAL_GROUPS
from tests.integration.harness import COMMAND, Stack, eventually, temporary_stack
from tests.integration.rehearsal import Rehearsal

REST_SECONDS = 15
IMPORTED, USERS, EXPIRING = 20_000, 50, 5_000


def worker(stack, held, *names):
    process = subprocess.Popen([*COMMAND, "worker", *names], env=stack.env, stderr=subprocess.DEVNULL)
    held.callback(process.wait)
    held.callback(process.terminate)
    return psutil.Process(process.pid)


def cpu(process):
    return sum(process.cpu_times()[:2])


def emit(t, events):
    with Producer(t.stack.url, t.environment["MNEMOLOG_API_KEY"]) as producer:
        for count, event in enumerate(events, 1):
            last = producer.emit(**event, kind="working", ttl=7 * 86_400)
            if count % 1_000 == 0:
                last.outcome(timeout=120)


def live_writes(t, going_on):
    times = []
    while going_on(len(times)):
        started = time.perf_counter()
        t.admin.remember(user_id="live", key="counter", value=f"v{len(times)}", kind="working")
        times.append((time.perf_counter() - started) * 1_000)
        time.sleep(0.02)
    return f"p50 {statistics.median(times):.0f} ms, p95 {statistics.quantiles(times, n=20)[-1]:.0f} ms"


def measure(stack):
    with ExitStack() as held:
        # Upkeep gets a process of its own here, so that its CPU can be told from the sinks'.
        held.enter_context(stack.stopped("sinks"))
        worker(stack, held, *(name for name in LOCAL_GROUPS["sinks"] if name != "upkeep"))
        upkeep = worker(stack, held, "upkeep")
        wiring = held.enter_context(closing(Wiring(stack.settings)))
        t, bulk = (held.enter_context(Rehearsal(stack, wiring)) for _ in range(2))
        emit(t, ({"user_id": "old", "key": f"step/{n}", "value": "done"} for n in range(EXPIRING)))
        t.rest()

        before = cpu(upkeep)
        time.sleep(REST_SECONDS)
        print(f"At rest: {(cpu(upkeep) - before) / REST_SECONDS:.1%} of a core, with its Kafka consumer")

        before, started = cpu(upkeep), time.monotonic()
        emit(
            bulk,
            ({"user_id": f"u{n * USERS // IMPORTED}", "key": f"k{n}", "value": "x"} for n in range(IMPORTED)),
        )
        took = time.monotonic() - started
        print(f"During an import of {IMPORTED} ({took:.1f} s): {(cpu(upkeep) - before) / took:.1%} of a core")
        eventually(lambda: bulk.rest() is None, 120)
        print(f"Until it had caught up: {(cpu(upkeep) - before) / IMPORTED * 1e6:.0f} µs an event")

        print("A waited write with no sweep:", live_writes(t, lambda count: count < 200))
        t.advance(days=8)
        started, subject = time.monotonic(), t.subject("old")
        during = live_writes(t, lambda count: count % 10 or len(wiring.archive.ids(subject.id)) < EXPIRING)
        print(f"While {EXPIRING} were expired and archived ({time.monotonic() - started:.0f} s):", during)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", help="Use this running stack, and leave the benchmark's tenants in it.")
    home = parser.parse_args().home
    if home:
        return measure(Stack(home))
    with temporary_stack() as stack:
        return measure(stack)


if __name__ == "__main__":
    main()
