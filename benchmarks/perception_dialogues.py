"""Scores the rules on model-labelled dialogues: their triggers, and whether the new value comes first.

A line is {"turns": [{"text", "role", "label", "key"?, "value"?}], "question"?, "new"?, "old"?}.
`label` is a perception event or "none". The first memory recalled for `question` must hold `new`.
"""

import json
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.rules_in_process import Memories
from mnemolog.language.indexing import index_terms
from mnemolog.language.terms import terms

DATA = Path(__file__).parent / "perception_data"


@dataclass
class Score:
    labelled: Counter = field(default_factory=Counter)
    fired: Counter = field(default_factory=Counter)
    right: Counter = field(default_factory=Counter)
    questions: int = 0
    first: int = 0
    misses: list = field(default_factory=list)

    def precision(self, *labels):
        return self._share(self.fired, labels)

    def recall(self, *labels):
        return self._share(self.labelled, labels)

    def _share(self, counts, labels):
        """Over all seven triggers unless some are named. A trigger of the wrong type is wrong twice."""
        labels = labels or [label for label in counts if label != "none"]
        return sum(self.right[one] for one in labels) / max(sum(counts[one] for one in labels), 1)


def read(*paths):
    return [
        json.loads(line) for path in paths for line in path.read_text("utf-8").splitlines() if line.strip()
    ]


def event_fields(turn):
    given = {
        name: turn[name] for name in ("text", "role", "key", "value") if turn.get(name) not in (None, "")
    }
    return given | {"session_id": "s"}


def perceived(decision):
    """The type of what the event stored. A repeat and an ignored turn fire nothing."""
    stored = [change.record for change in decision.changes if change.action in ("created", "updated")]
    if any(record.type == "value_spike" for record in stored):
        return "value_spike"
    main = decision.main
    fresh = main is not None and any(record.id == main.id for record in stored)
    return main.type if fresh and main.type != "message" else "none"


def first_by_keywords(memories, question):
    """A stand-in for recall that knows nothing of recency: the active memory with most of the question's
    terms. Ties go to the oldest, which gives way only to a memory that is marked as overtaking it."""
    wanted, active = set(terms(question)), memories.active()
    best = max(active, key=lambda one: (len(wanted & set(index_terms(one))), -one.number), default=None)
    for one in active:
        if best.id in one.links and one.type in ("correction", "state_change"):
            best = one
    return best.text if best else ""


def score(dialogues, recall=None):
    """`recall(dialogues)` gives the first text for each one's question, in place of the stand-in."""
    result, asked, firsts = Score(), [], []
    for dialogue in dialogues:
        memories = Memories()
        for turn in dialogue["turns"]:
            decision = memories.say(**event_fields(turn))
            label, found = turn["label"], perceived(decision)
            result.labelled[label] += 1
            result.fired[found] += 1
            result.right[label] += label == found
            if label != found:
                result.misses.append(f"{label} taken for {found} ({decision.rule}): {turn.get('text')}")
        if dialogue.get("question"):
            asked.append(dialogue)
            firsts.append(first_by_keywords(memories, dialogue["question"]))
    for dialogue, text in zip(asked, recall(asked) if recall else firsts, strict=True):
        result.questions += 1
        if dialogue["new"].casefold() in text.casefold():
            result.first += 1
        else:
            said = " | ".join(str(turn.get("text")) for turn in dialogue["turns"])
            result.misses.append(f"{dialogue['new']} is not first: {said} | {dialogue['question']} -> {text}")
    return result


def recall_over_http(service, dialogues):
    """Each dialogue is a user of its own, and the question comes from outside its session."""
    users = [f"perception-{uuid.uuid4().hex}" for _ in dialogues]
    service.write(
        [
            event_fields(turn) | {"user_id": user}
            for user, one in zip(users, dialogues, strict=True)
            for turn in one["turns"]
        ]
    )
    found = (service.recall(user, one["question"], 3) for user, one in zip(users, dialogues, strict=True))
    return [memories[0]["text"] if memories else "" for memories in found]
