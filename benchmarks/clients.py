"""Recalls a second from one client and from many, and a large user's first recall.

    python -m benchmarks.clients DATA [--clients 1 4 16] [--seconds 8] [--large 50000]

It starts a local stack of its own, and stores LoCoMo's conversations. Each client is a thread of this
process, with its own connection, that asks the next question as soon as it has an answer.
"""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from benchmarks import datasets
from benchmarks.recall import Bench, large
from mnemolog import Client
from tests.integration.harness import temporary_stack

WARM_UP_SECONDS = 2


def ask_for(seconds, client, asked):
    """The seconds that each answer took, and how many were degraded."""
    taken, degraded, end = [], 0, time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        user, question = asked[len(taken) % len(asked)]
        degraded += bool(client.recall(question.text, user_id=user, time=question.time).degraded)
        taken.append(time.perf_counter() - started)
    return taken, degraded


def measure(stack, asked, count, seconds):
    first = psutil.Process(stack.pid("service"))
    service = [first, *first.children()]

    def cpu_seconds():
        return sum(sum(process.cpu_times()[:2]) for process in service)

    with ExitStack() as opened, ThreadPoolExecutor(count) as pool:
        clients = [opened.enter_context(Client(stack.url, stack.api_key, timeout=60)) for _ in range(count)]
        orders = [random.Random(seed).sample(asked, len(asked)) for seed in range(count)]
        list(pool.map(ask_for, [WARM_UP_SECONDS] * count, clients, orders))
        started, used = time.perf_counter(), cpu_seconds()
        taken, degraded = zip(*pool.map(ask_for, [seconds] * count, clients, orders), strict=True)
        elapsed, used, taken = time.perf_counter() - started, cpu_seconds() - used, np.concatenate(taken)
    p50, p95 = 1000 * np.percentile(taken, (50, 95))
    return len(taken) / elapsed, f"{p50:.1f} | {p95:.1f} | {1000 * used / len(taken):.1f} | {sum(degraded)}"


def print_table(stack, asked, counts, seconds):
    print(
        "| Clients | Recalls a second | Against the first | p50, ms | p95, ms | Service CPU, ms | Degraded |"
    )
    print("|---" * 7 + "|")
    rates = []
    for count in counts:
        rate, cells = measure(stack, asked, count, seconds)
        rates.append(rate)
        print(f"| {count} | {rate:,.0f} | {rate / rates[0]:.2f} | {cells} |", flush=True)
    sizes = [
        f"{each.memory_info().rss / 1e6:.0f}" for each in psutil.Process(stack.pid("service")).children()
    ]
    print(f"\nThe service's processes, MB resident: {', '.join(sizes)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--seconds", type=float, default=8, help="for each number of clients")
    parser.add_argument("--large", type=int, default=50_000, help="the size of the large user; 0 for none")
    options = parser.parse_args()
    talks = datasets.locomo(options.data)
    with temporary_stack() as stack, Client(stack.url, stack.api_key, timeout=120) as client:
        bench = Bench(client, "")
        for corpus in talks:
            bench.store(corpus)
        bench.settle()
        asked = [(corpus.name, question) for corpus in talks for question in corpus.questions]
        print_table(stack, asked, options.clients, options.seconds)
        if options.large:
            large(bench, talks, options.large)


if __name__ == "__main__":
    main()
