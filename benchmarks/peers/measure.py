"""One system on one set: `python -m benchmarks.peers.measure NAME SET DATA POSTGRES MODE OUT`."""

import json
import os
import sys
import time
import uuid
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.peers.systems import SYSTEMS, batches, embed, worded

WRITES, PAUSE = 100, 0.1
# For speed alone, fewer calls give the same medians.
SPEED_QUESTIONS, SPEED_WRITES = 300, 50
SETS = {"LoCoMo": datasets.locomo, "REALTALK": datasets.realtalk, "BEAM": datasets.beam}
# A system that takes seconds for a question gets a set's first conversations, and some of their questions.
SLOW, SAMPLED_CONVERSATIONS, SAMPLED_QUESTIONS = ("hindsight_full",), 2, 30


def sample_of(corpora):
    """The places of the sampled questions among all."""
    count = sum(len(corpus.questions) for corpus in corpora[:SAMPLED_CONVERSATIONS])
    return np.linspace(0, count - 1, SAMPLED_QUESTIONS).astype(int).tolist()


def timed(call, *args, **options):
    started = time.perf_counter()
    return call(*args, **options), time.perf_counter() - started


def measure(system, corpora, sample=None, writes=WRITES):
    run = uuid.uuid4().hex[:8]
    users = {f"{run}-{corpus.name}": corpus.turns for corpus in corpora}
    turns, count = corpora[0].turns, sum(map(len, users.values()))
    system.ingest({f"{run}-warm": turns[:20]})
    system.settle()
    system.recall(f"{run}-warm", "What is new?")
    recallable = timed(system.ingest, users)[1]
    figures = {"recallable": count / recallable, "embedded": count / (recallable + timed(system.settle)[1])}
    time.sleep(3)
    shares, seconds = [], []
    asked = [(user, one) for user, corpus in zip(users, corpora, strict=True) for one in corpus.questions]
    for user, question in [asked[place] for place in sample] if sample else asked:
        found, took = timed(system.recall, user, question.text, question.time)
        shares.append(question.found(found))
        seconds.append(took)
    figures |= {"shares": shares, "recall_ms": 1000 * np.median(seconds)}
    if not writes:
        return figures
    figures["write_ms"] = 1000 * _paced(lambda turn: system.write(f"{run}-single", [turn]), turns[:writes])
    if producer := getattr(system, "producer", None):
        events = [turn.event(f"{run}-emit") for turn in turns[:writes]]
        figures["emit_ms"] = 1000 * _paced(lambda event: producer.emit(**event), events)
        system.settle()
    return figures


def _paced(write, turns):
    seconds = []
    for turn in turns:
        seconds.append(timed(write, turn)[1])
        time.sleep(PAUSE)
    return np.median(seconds)


def bare_embedder(corpora):
    """On the texts that mnemolog embeds, which are shorter than the peers' by the date."""
    users = {corpus.name: corpus.turns for corpus in corpora}
    texts = [[worded(turn).partition(", ")[2] for turn in turns] for _, turns in batches(users)]
    embed(["ready"])
    return {"embedded": sum(map(len, texts)) / timed(lambda: [embed(each) for each in texts])[1]}


def figures_of(name, set_name, data, postgres, mode):
    corpora = SETS[set_name](Path(data))
    if name == "embedder":
        return bare_embedder(corpora)
    if name in SLOW:
        return measure(SYSTEMS[name](postgres), corpora[:SAMPLED_CONVERSATIONS], sample_of(corpora), writes=0)
    if mode == "speed":
        count = sum(len(corpus.questions) for corpus in corpora)
        sample = np.linspace(0, count - 1, SPEED_QUESTIONS).astype(int).tolist()
        return measure(SYSTEMS[name](postgres), corpora, sample, SPEED_WRITES)
    return measure(SYSTEMS[name](postgres), corpora, writes=WRITES if set_name == "LoCoMo" else 0)


if __name__ == "__main__":
    *arguments, out = sys.argv[1:]
    figures = figures_of(*arguments)
    Path(out).write_text(json.dumps(figures))
    os._exit(0)  # some peers leave threads behind
