"""Scores the rules on model-labelled dialogues: their triggers, and whether the new value comes first.

A line is {"turns": [{"text", "role", "label", "key"?, "value"?}], "question"?, "new"?, "old"?}.
`label` is a perception event or "none". The first memory recalled for `question` must hold `new`.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.rules_in_process import Memories

DATA = Path(__file__).parent / "perception_data"


@dataclass
class Score:
    labelled: Counter = field(default_factory=Counter)
    fired: Counter = field(default_factory=Counter)
    right: Counter = field(default_factory=Counter)
    questions: int = 0
    first: int = 0
    followers: int = 0  # negatives that follow another turn
    displacing: int = 0  # those of them that go ahead of it
    misses: list = field(default_factory=list)

    def precision(self, *labels):
        return self._share(self.fired, labels)

    def recall(self, *labels):
        return self._share(self.labelled, labels)

    def add(self, other):
        for name in ("labelled", "fired", "right", "questions", "first", "followers", "displacing", "misses"):
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def summary(self):
        shares = f"precision {self.precision():.3f}, recall {self.recall():.3f}"
        first = f"{self.first} of {self.questions} ({self.first / max(self.questions, 1):.1%})"
        ahead = f"{self.displacing} of {self.followers} later negatives put ahead"
        return f"{self.labelled.total()} turns, {shares}, new value first {first}, {ahead}"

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


def overtaken_by(decision):
    """The ids of the memories that the event's turn is put ahead of."""
    main = decision.main
    ahead = main is not None and (main.type in ("correction", "state_change") or main.rule == "turn.ahead")
    return main.links if ahead else ()


def score(dialogues, first_recalled=None):
    """`first_recalled(asked)` gives the first text for each pair of a dialogue and its memories."""
    result, asked = Score(), []
    for dialogue in dialogues:
        memories = Memories()
        for turn in dialogue["turns"]:
            decision = memories.say(**event_fields(turn))
            label, found = turn["label"], perceived(decision)
            result.labelled[label] += 1
            result.fired[found] += 1
            result.right[label] += label == found
            if label == "none" and turn is not dialogue["turns"][0] and turn["role"] == "user":
                result.followers += 1
                result.displacing += bool(overtaken_by(decision))
            if label != found:
                result.misses.append(f"{label} taken for {found} ({decision.rule}): {turn.get('text')}")
        if dialogue.get("question") and first_recalled:
            asked.append((dialogue, memories))
    for (dialogue, _), text in zip(asked, first_recalled(asked) if asked else (), strict=True):
        result.questions += 1
        if dialogue["new"].casefold() in text.casefold():
            result.first += 1
        else:
            said = " | ".join(str(turn.get("text")) for turn in dialogue["turns"])
            result.misses.append(f"{dialogue['new']} is not first: {said} | {dialogue['question']} -> {text}")
    return result
