"""One user's latency during an import, speed at two sizes, and memory over a soak.

    python -m benchmarks.load DATA [--small 20000] [--large 200000] [--imported 100000] [--minutes 20]

It starts a local stack of its own. The stored texts are five words from LoCoMo's turns, 500 to a user, so
that all of their vectors are made within the soak. The measured user holds a whole LoCoMo conversation.
"""

import argparse
import itertools
import json
import random
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks import datasets
from benchmarks.settling import settle
from mnemolog import Client, Producer
from mnemolog.infra.workers import LOCAL_GROUPS
from tests.integration.harness import COMMAND, temporary_stack

PER_USER, RATE_EVENTS, PROBES = 500, 5_000, 150


class Load:
    def __init__(self, stack, corpora):
        self.stack, self.client = stack, Client(stack.url, stack.api_key, timeout=60)
        self.corpus, self.stored = corpora[0], 0
        self._words = [word for corpus in corpora for turn in corpus.turns for word in turn.text.split()]
        self._chance, self._probes = random.Random(0), itertools.count()

    def events(self, count):
        for number in range(self.stored, self.stored + count):
            text = " ".join(self._chance.sample(self._words, 4)) + f" {number}"
            yield {"id": str(number), "user_id": f"u{number // PER_USER}", "text": text}
        self.stored += count

    def produce(self, count):
        """Gives the events committed in a second."""
        events = list(self.events(count))
        with Producer(self.stack.url, self.stack.api_key, timeout=600, max_events=max(count, 1)) as producer:
            started = time.perf_counter()
            for delivery in {event["user_id"]: producer.emit(**event) for event in events}.values():
                assert delivery.outcome(600).status != "accepted"
            return count / (time.perf_counter() - started)

    def probe(self, going_on):
        """The p95 of another user's waited writes and of their recalls, in milliseconds."""
        seconds = []
        while going_on(len(seconds)):
            number, questions = next(self._probes), self.corpus.questions
            started = time.perf_counter()
            self.client.remember(user_id="live", key=f"k{number % 20}", value=f"step {number}")
            written = time.perf_counter()
            self.client.recall(questions[number % len(questions)].text, user_id="live")
            seconds.append((written - started, time.perf_counter() - written))
            time.sleep(0.15)
        return 1000 * np.percentile(seconds, 95, axis=0)

    def at_size(self):
        settle(self.client)
        time.sleep(3)  # the Milvus sink flushes once it is idle
        size, (write, recall) = self.stored, self.probe(lambda done: done < PROBES)
        rate = self.produce(RATE_EVENTS)
        print(
            f"At {size:,}: write p95 {write:.1f} ms, recall p95 {recall:.1f} ms, {rate:,.0f} events/s",
            flush=True,
        )

    def during_import(self, count, file):
        file.write_text("".join(json.dumps(event) + "\n" for event in self.events(count)))
        started = time.perf_counter()
        with subprocess.Popen([*COMMAND, "import", file], env=self.stack.env) as importing:
            write, recall = self.probe(lambda _: importing.poll() is None)
        assert importing.returncode == 0
        rate = count / (time.perf_counter() - started)
        print(
            f"During the import ({rate:,.0f}/s): write p95 {write:.1f} ms, recall p95 {recall:.1f} ms",
            flush=True,
        )

    def soak(self, minutes):
        """Live traffic, while the stack works off the vectors of what was stored."""
        processes = {name: psutil.Process(self.stack.pid(name)) for name in (*LOCAL_GROUPS, "service")}
        for minute in range(1, minutes + 1):
            end = time.monotonic() + 60
            self.probe(lambda _, end=end: time.monotonic() < end)
            sizes = (f"{name} {_resident(process) / 1e6:.0f}" for name, process in processes.items())
            print(f"Soak, minute {minute}, MB resident: {', '.join(sizes)}", flush=True)


def _resident(process):
    return sum(each.memory_info().rss for each in (process, *process.children()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    for name, default in {"small": 20_000, "large": 200_000, "imported": 100_000, "minutes": 20}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with temporary_stack() as stack:
        load = Load(stack, datasets.locomo(options.data))
        load.client.send([turn.event("live") for turn in load.corpus.turns], wait=True)
        load.produce(options.small)
        load.at_size()
        load.during_import(options.imported, stack.home.with_name("events.jsonl"))
        load.produce(max(0, options.large - load.stored))
        load.soak(options.minutes)
        load.at_size()


if __name__ == "__main__":
    main()
