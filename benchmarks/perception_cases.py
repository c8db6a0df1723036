"""Turns the labelled dialogues into cases for the classifier: the signs that ingest would see, and a class.

The dialogues are short, and in most of them a second turn amends the first. Real talk is not like that,
so turns of other dialogues are mixed in.
"""

import random
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.perception_dialogues import event_fields
from benchmarks.rules_in_process import Memories
from mnemolog.memory.talk import turns
from mnemolog.memory.talk.amending import candidates
from mnemolog.memory.talk.guessing import Guess
from mnemolog.perception.classifier import AMENDING, LABELS
from mnemolog.perception.perceive import perceive
from mnemolog.perception.perceived import Part, Trigger
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.rules.wording import wording_signs

ORDINARY_WEIGHT = 3  # most talk fires nothing


class Asked(NamedTuple):
    """A turn on which the classifier is asked, with what it is given."""

    turn: dict
    signs: set
    part: Part
    ruled: Trigger
    effects: list
    earlier: list


@dataclass
class Cases:
    wording: list = field(default_factory=list)
    asked: list = field(default_factory=list)
    target: list = field(default_factory=list)

    def add(self, dialogues, ordinary):
        draw = random.Random(0)
        said = [turn for one in dialogues for turn in one["turns"] if "key" not in turn]
        chat = [turn for one in ordinary for turn in one["turns"] if turn["role"] == "user"]
        plain = [turn for turn in said if turn["label"] == "none"] + chat
        self.wording += wording_cases(said + chat * ORDINARY_WEIGHT)
        # Two turns in one: what is said around a trigger does not undo it, and length is no trigger.
        for turn in draw.sample(said, len(said) // 4) + chat:
            pair = draw.sample([turn["text"], draw.choice(chat)["text"]], 2)
            self.wording += wording_cases([turn | {"text": " ".join(pair)}])
        for dialogue in dialogues + ordinary * ORDINARY_WEIGHT:
            mixed = list(dialogue["turns"])
            for stranger in draw.sample(plain, draw.randint(1, 3)):
                mixed.insert(draw.randrange(len(mixed)) if draw.random() < 0.3 else 0, stranger)
            for version in (dialogue["turns"], mixed):
                own = [one for one in asked_in(version) if one.turn in dialogue["turns"]]
                self.asked += own
                if own and label_of(own[-1].turn) in AMENDING and (old := dialogue.get("old", "").casefold()):
                    self.target += [
                        (one.signs, int(old in one.turn.text.casefold())) for one in own[-1].earlier
                    ]


def label_of(turn):
    return 0 if turn["label"] == "none" else LABELS.index(turn["label"])


def wording_cases(said):
    memories, cases = Memories(), []
    for turn in said:
        event, context = memories.prepare(**event_fields(turn))
        for part in perceive(event, context).parts:
            if part.wording is not None:
                cases.append((wording_signs(Passage(part.text), event, part), label_of(turn)))
    return cases


def asked_in(said):
    """The rules alone decide."""
    memories, asked, heard = Memories(), [], []

    def listen(draft, part, ruled, effects):
        if part.wording is not None:
            signs = wording_signs(Passage(part.text), draft.event, part)
            asked.append(Asked(heard[-1], signs, part, ruled, effects, candidates(draft, part)))
        return Guess(ruled)

    with patch.object(turns, "second_opinion", listen):
        for turn in said:
            heard.append(turn)
            memories.say(**event_fields(turn))
    return asked
