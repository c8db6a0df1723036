"""Recall's quality and speed, through the HTTP API of a running stack, with default settings.

    python -m benchmarks.recall DATA [quality] [rerank] [speed] [large] [--keep FILE]

`quality` measures every set, beside BM25 and beside the same embedder's vectors alone.
It finds the service as `Client` does. Its users' ids start with `--prefix`; a second run finds them
stored, and adds nothing. `large` first stores 50,000 memories, and waits for their vectors.
"""

import argparse
import json
import random
import time
import uuid
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.recall_baselines import bm25, vectors_alone
from benchmarks.recall_offline import Models
from benchmarks.settling import settle
from mnemolog import Client

PARTS = ("quality", "rerank", "speed", "large")
SMALL_USER, COLD_USERS = 600, 5


class Bench:
    def __init__(self, client, prefix):
        self.client, self.prefix = client, prefix

    def store(self, corpus):
        events = [turn.event(self.prefix + corpus.name) for turn in corpus.turns]
        for at in range(0, len(events), 500):
            outcomes = self.client.send(events[at : at + 500], wait=True)
            if refused := [each for each in outcomes if each.status in ("rejected", "erased")]:
                raise SystemExit(f"{len(refused)} events were refused, the first with: {refused[0].reason}")

    def settle(self):
        settle(self.client)
        time.sleep(3)  # the Milvus sink flushes once it is idle

    def ask(self, corpus, query, **options):
        """The event behind each result, and the milliseconds that the caller waited."""
        started = time.perf_counter()
        answer = self.client.recall(query, user_id=self.prefix + corpus.name, **options)
        milliseconds = 1000 * (time.perf_counter() - started)
        if answer.degraded:
            raise SystemExit(f"A recall was without {', '.join(answer.degraded)}: run it on a quiet stack.")
        return [memory.event_id for memory in answer.memories], milliseconds

    def results(self, corpus, question, **options):
        return self.ask(corpus, question.text, time=question.time, timeout=60, **options)[0]


def quality(bench, sets, models):
    """Prints a table, and gives the share of the evidence that was found for each question of each set."""
    print("| Recall@10 | Questions | mnemolog | BM25 | Vectors alone |\n|---|---|---|---|---|")
    found = {}
    for name, corpora in sets.items():
        rows, multi_hop = [], []
        for corpus in corpora:
            ours = (bench.results(corpus, question) for question in corpus.questions)
            for question, *results in zip(
                corpus.questions, ours, bm25(corpus), vectors_alone(corpus, models), strict=True
            ):
                rows.append(list(map(question.found, results)))
                multi_hop += rows[-1:] * (question.category == "multi-hop")
        for label, shares in ((name, rows), (f"{name}, multi-hop", multi_hop)):
            if shares:
                means = " | ".join(f"{100 * mean:.1f}" for mean in np.mean(shares, axis=0))
                print(f"| {label} | {len(shares)} | {means} |", flush=True)
        found[name] = [row[0] for row in rows]
    return found


def updates(bench, corpus):
    above = sum(question.newer_is_above(bench.results(corpus, question)) for question in corpus.questions)
    print(f"LongMemEval, newer above older: {above} of {len(corpus.questions)}")


def reranked(bench, sets):
    bench.ask(sets["LoCoMo"][0], "Is the reranker ready?", rerank=True, timeout=120)
    for name in ("LoCoMo", "REALTALK", "BEAM"):
        asked = [(corpus, question) for corpus in sets[name] for question in corpus.questions]
        started = time.perf_counter()
        shares = [question.found(bench.results(corpus, question, rerank=True)) for corpus, question in asked]
        milliseconds = 1000 * (time.perf_counter() - started) / len(asked)
        print(f"{name} with the reranker: recall@10 {100 * np.mean(shares):.1f}, mean {milliseconds:.0f} ms")


def speed(bench, talks):
    """Cold is a user's first recall in this service. Warm recalls ask each question once."""
    longest = max(talks, key=lambda corpus: len(corpus.turns))
    run = uuid.uuid4().hex[:8]
    users = [replace(longest, name=f"{run}-{n}", turns=longest.turns[:SMALL_USER]) for n in range(COLD_USERS)]
    for corpus in users:
        bench.store(corpus)
    bench.settle()
    bench.ask(talks[0], "Is the service ready?")
    cold = [bench.ask(corpus, longest.questions[n].text)[1] for n, corpus in enumerate(users)]
    median, worst = np.median(cold), max(cold)
    print(f"{SMALL_USER} turns, cold ({len(cold)} users): median {median:.1f} ms, worst {worst:.1f} ms")
    _timed(bench, users[0], longest.questions, f"{SMALL_USER} turns, warm")
    for corpus in users:
        bench.client.erase(user_id=bench.prefix + corpus.name)


def large(bench, talks, count):
    """Each memory joins halves of two LoCoMo turns, so that none repeats another."""
    chance, said = random.Random(0), [turn for corpus in talks for turn in corpus.turns]
    turns = []
    for number in range(count):
        first, second = chance.sample(said, 2)
        text = " ".join(first.text.split()[:8] + second.text.split()[-8:])
        at = said[0].time + timedelta(minutes=10 * number)
        turns.append(datasets.Turn(f"t{number}", text, at, f"s{number // 25}", first.speaker))
    corpus = datasets.Corpus(f"large-{count}", turns, [one for talk in talks for one in talk.questions][::3])
    bench.store(corpus)
    bench.settle()
    time.sleep(3)  # the snapshot follows once the writes pause
    print(f"{count:,} turns, first recall: {bench.ask(corpus, 'What is new?')[1]:.0f} ms", flush=True)
    _timed(bench, corpus, corpus.questions[:10], f"{count:,} turns, while its vectors load")
    time.sleep(3)
    _timed(bench, corpus, corpus.questions[10:] or corpus.questions, f"{count:,} turns, warm")


def _timed(bench, corpus, questions, label):
    p50, p95 = np.percentile([bench.ask(corpus, question.text)[1] for question in questions], (50, 95))
    print(f"{label} ({len(questions)} recalls): p50 {p50:.1f} ms, p95 {p95:.1f} ms", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--prefix", default="benchmark-")
    parser.add_argument("--large", type=int, default=50_000, help="the size of the large user")
    parser.add_argument(
        "--keep", type=Path, help="a file in which to keep the baseline's vectors between runs"
    )
    parser.add_argument("--shares", type=Path, help="a file for each question's result, as JSON")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    sets, longmemeval = datasets.recall_sets(options.data), datasets.longmemeval(options.data)
    talks = sets["LoCoMo"]
    with Client(timeout=60) as client:
        bench = Bench(client, options.prefix)
        if {"quality", "rerank"} & set(options.parts):
            for corpus in (*(corpus for corpora in sets.values() for corpus in corpora), longmemeval):
                bench.store(corpus)
            bench.settle()
        if "quality" in options.parts:
            shares = quality(bench, sets, Models(options.keep))
            updates(bench, longmemeval)
            if options.shares:
                options.shares.write_text(json.dumps(shares))
        if "rerank" in options.parts:
            reranked(bench, sets)
        if "speed" in options.parts:
            speed(bench, talks)
        if "large" in options.parts:
            large(bench, talks, options.large)


if __name__ == "__main__":
    main()
