"""What a local stack takes: time to start, memory at rest, and CPU and bytes for each event.

python -m benchmarks.footprint [DATA]      without the folder of LoCoMo, only the first two
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from benchmarks import datasets
from mnemolog import Producer
from tests.integration.harness import Stack

REST_SECONDS = 15


def family(stack):
    """Each part's processes."""
    for name, part in stack.state.parts.items():
        if part.process and part.process.alive:
            process = psutil.Process(part.process.pid)
            yield from ((name, each) for each in (process, *process.children(recursive=True)))
    yield "launcher", psutil.Process(stack.state.launcher.pid)


def by_part(stack, read):
    totals = Counter()
    for name, process in family(stack):
        with suppress(psutil.NoSuchProcess):
            totals[name] += read(process)
    return totals


def cpu_seconds(stack):
    return by_part(stack, lambda process: sum(process.cpu_times()[:4]))


def megabytes(stack):
    """Proportional set size, which counts a shared page once."""
    return by_part(stack, lambda process: process.memory_full_info().pss / 1e6)


def stored(stack):
    def size(pattern):
        return sum(file.stat().st_size for file in stack.home.glob(pattern) if file.is_file())

    with psycopg.connect(stack.settings.postgres.url.get_secret_value()) as connection:
        query = "SELECT pg_database_size(current_database()), pg_current_wal_lsn() - '0/0'"
        tables, wal = connection.execute(query).fetchone()
    topics = {f"topic {name}": size(f"kafka/data/*.{name}-*/*.log") for name in ("events", "changes", "log")}
    return Counter(postgres=tables, wal=int(wal), milvus=size("milvus/data/**/*"), **topics)


def show(title, values, scale=1.0):
    parts = ", ".join(f"{name} {value * scale:,.0f}" for name, value in values.items())
    print(f"{title}: {sum(values.values()) * scale:,.0f} ({parts})", flush=True)


def start(stack, title):
    began, load = time.monotonic(), os.getloadavg()[0]
    stack.start()
    print(f"{title}: {time.monotonic() - began:.1f} s, at a load of {load:.1f} on {os.cpu_count()} cores")
    show("  CPU in ms", cpu_seconds(stack), 1000)


def ingest(stack, corpora, idle):
    """The first conversation warms the stack up. What it uses at rest is taken off."""

    def send(part):
        with Producer(stack.url, stack.api_key) as producer:
            sent = [producer.emit(**turn.event(each.name)) for each in part for turn in each.turns]
        stack.settle(900)
        time.sleep(5)  # Milvus Lite flushes when it is idle.
        return len(sent)

    send(corpora[:1])
    began, cpu, size = time.monotonic(), cpu_seconds(stack), stored(stack)
    events = send(corpora[1:])
    resting = Counter({name: share * (time.monotonic() - began) for name, share in idle.items()})
    characters = sum(len(turn.text) for each in corpora[1:] for turn in each.turns)
    print(f"{events} events of {characters / events:.0f} characters")
    show("CPU for each event, in µs", cpu_seconds(stack) - cpu - resting, 1e6 / events)
    show("Bytes for each event", stored(stack) - size, 1 / events)
    show("Memory afterwards, in MB", megabytes(stack))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as home:
        stack = Stack(home)
        try:
            start(stack, "First start")
            stack.stop()
            start(stack, "Second start")
            time.sleep(REST_SECONDS / 3)
            before = cpu_seconds(stack)
            time.sleep(REST_SECONDS)
            idle = {name: used / REST_SECONDS for name, used in (cpu_seconds(stack) - before).items()}
            show("CPU at rest, in % of a core", idle, 100)
            show("Memory at rest, in MB", megabytes(stack))
            if data:
                ingest(stack, datasets.locomo(data), idle)
        finally:
            stack.stop()


if __name__ == "__main__":
    main()
