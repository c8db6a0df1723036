"""Measures perception and versioning.

    python -m benchmarks.perception [--part held-out] [--http] [--misses] [--data DATA] [--keep FILE]

It runs the real rules and the real ranking in one process. `--http` asks a running service for the first
memory instead. `--data` names the folder of the public data, and adds what the rules do to LoCoMo: what they
hide, what each retention choice saves and costs, and the time that a turn takes.
"""

import argparse
import time
import uuid
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import get_args

import msgspec
import numpy as np

from benchmarks import datasets, perception_dialogues
from benchmarks.perception_dialogues import DATA, event_fields
from benchmarks.recall_offline import SUBJECT, Models, Store
from benchmarks.rules_in_process import Memories
from benchmarks.settling import settle
from mnemolog import Client
from mnemolog.language.indexing import embedding_text, packed_terms
from mnemolog.memory.decide import decide
from mnemolog.perception.perceive import perceive, warm_up
from mnemolog.recall import table
from mnemolog.recall.ordering import settled
from mnemolog.recall.weights import fitted
from mnemolog.schemas.fields import EventType

TRIGGERS = get_args(EventType)[1:]
HIDING = ("superseded", "retracted", "updated")
TIMED_ROUNDS = 5


class Recallable(Store):
    """Recall's view of these memories."""

    def __init__(self, memories, models):
        active = {one.number: one for one in memories.active() if one.kind != "working"}
        self.models = models
        self.table = table.EMPTY.changed(
            SUBJECT, [(one, 1, packed_terms(SUBJECT, one)) for one in active.values()]
        )
        self.records = [active[number] for number in self.table.rows["number"]]
        self.matrix = models.embed([embedding_text(record) for record in self.records])

    def recall(self, query, top_k):
        if not self.records:
            return []
        ranking = self.rank(query, fitted())
        return [
            hit.record for hit in settled(self.hits(ranking, 2 * top_k), ranking, top_k, 0, explain=False)
        ]


def first_in_process(models, asked):
    found = (Recallable(memories, models).recall(dialogue["question"], 5) for dialogue, memories in asked)
    return [records[0].text if records else "" for records in found]


def first_over_http(asked):
    """Each dialogue is a user of its own, and the question comes from outside its session."""
    users = [(f"perception-{uuid.uuid4().hex}", dialogue) for dialogue, _ in asked]
    with Client(timeout=60) as client:
        client.send(
            [event_fields(turn) | {"user_id": user} for user, one in users for turn in one["turns"]],
            wait=True,
        )
        settle(client)
        found = [client.recall(one["question"], user_id=user).memories for user, one in users]
    return [memories[0].text if memories else "" for memories in found]


def report_dialogues(part, first_recalled, show_misses):
    for path in sorted(DATA.glob(f"{part}-*.jsonl")):
        score = perception_dialogues.score(perception_dialogues.read(path), first_recalled)
        print(f"\n{path.stem}: {score.labelled.total()} turns, {score.labelled['none']} of them negatives")
        for label in TRIGGERS:
            shares = f"precision {score.precision(label):.2f}  recall {score.recall(label):.2f}"
            print(f"  {label:22}{score.labelled[label]:4}  {shares}")
        print(f"  {'all triggers':26}  precision {score.precision():.3f} recall {score.recall():.3f}")
        print(f"  new value first: {score.first} of {score.questions} ({score.first / score.questions:.1%})")
        print(f"  later negatives put ahead of a turn: {score.displacing} of {score.followers}")
        if show_misses:
            print(*(f"    {miss}" for miss in score.misses), sep="\n")


def lived_through(corpus, **perception):
    """Each turn is stored at its own time. Gives the memories, and each turn with those before it."""
    memories, decisions = Memories(**perception), []
    for turn in corpus.turns:
        memories.now = turn.time
        before = dict(memories.records)
        decisions.append((turn, before, memories.say(**turn.event("u"))))
    return memories, decisions


def report_hiding(corpora):
    turns = hiding = marking = 0
    print()
    for corpus in corpora:
        for turn, before, decision in lived_through(corpus)[1]:
            hidden = [
                before[one.record.id]
                for one in decision.changes
                if one.action in HIDING and one.record.id in before
            ]
            marked = () if hidden else perception_dialogues.overtaken_by(decision)
            turns, hiding, marking = turns + 1, hiding + bool(hidden), marking + bool(marked)
            for verb, records in (("hides", hidden), ("overtakes", [before[id] for id in marked])):
                for record in records:
                    print(
                        f"  {corpus.name} {turn.id} ({decision.rule}): {turn.text}\n    {verb}: {record.text}"
                    )
    print(f"LoCoMo: of {turns} turns, {hiding} supersede something, and {marking} are put ahead of something")


def report_retention(corpora, models):
    """The questions are asked an hour after a conversation's last turn."""
    print("\nplain_turns  memories     bytes  recall@10")
    for choice in ("keep", "day", "drop"):
        count, size, found = 0, 0, []
        for corpus in corpora:
            memories, _ = lived_through(corpus, plain_turns=choice)
            memories.now += timedelta(hours=1)
            count += len(memories.active())
            size += sum(len(msgspec.msgpack.encode(record)) for record in memories.active())
            store = Recallable(memories, models)
            for question in corpus.questions:
                events = {record.event_id for record in store.recall(question.text, 10)}
                found.append(len(events & question.evidence) / len(question.evidence))
        print(f"{choice:11}{count:10}{size:10}{100 * mean(found):11.1f}")


def report_time(name, conversations):
    """Each turn's best of a few rounds, so that other work on the machine counts for little."""
    warm_up()
    rounds = []
    for _ in range(TIMED_ROUNDS):
        rounds.append([])
        for events in conversations:
            memories = Memories()
            for fields in events:
                event, context = memories.prepare(**fields)
                started = time.perf_counter()
                decision = decide(memories.state, perceive(event, context), context)
                rounds[-1].append(1e6 * (time.perf_counter() - started))
                memories.apply(decision)
    took = np.min(rounds, axis=0)
    print(f"{name}: encode and decide take {median(took):.0f} µs (median), {took.mean():.0f} µs (mean)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--part", choices=("development", "held-out"), default="held-out")
    parser.add_argument("--http", action="store_true")
    parser.add_argument("--misses", action="store_true", help="print each turn and question that went wrong")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--keep", type=Path, help="a file in which to keep the vectors between runs")
    options = parser.parse_args()
    models = Models(options.keep)
    report_dialogues(
        options.part, first_over_http if options.http else partial(first_in_process, models), options.misses
    )
    print()
    for path in sorted(DATA.glob("development-*.jsonl")):
        report_time(
            path.stem,
            [[event_fields(turn) for turn in one["turns"]] for one in perception_dialogues.read(path)],
        )
    if options.data:
        corpora = datasets.locomo(options.data)
        report_time("LoCoMo", [[turn.event("u") for turn in corpus.turns] for corpus in corpora])
        report_hiding(corpora)
        report_retention(corpora, models)
    models.save()


if __name__ == "__main__":
    main()
