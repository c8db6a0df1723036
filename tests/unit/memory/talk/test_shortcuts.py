"""What spares work changes no result. Every run draws the same examples."""

import random
import re

import pytest

from mnemolog.memory.state import State
from mnemolog.perception import quotations
from mnemolog.perception.lexicon import shapes
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.stages import in_stages
from mnemolog.schemas.envelope import Entry
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.sealing import Subject
from mnemolog.stream_processors.ingest.steps import to_steps
from mnemolog.stream_processors.ingest.unseal import Opened
from tests.unit.memory.in_process import DIALOGUES, START, WRITER

TURNS = [turn for dialogue in DIALOGUES for turn in dialogue if turn.get("text")]
SUBJECT = Subject("0" * 32, WRITER.tenant, "u", bytes(32))


@pytest.mark.parametrize("seed", range(3))
def test_a_gate_passes_every_verb_phrase_and_shape_that_matches(seed):
    draw = random.Random(seed)
    for _ in range(150):
        one, other = (turn["text"] for turn in draw.sample(TURNS, 2))
        passage = Passage(f"{one[draw.randrange(4) :]} {other}")
        text, words = passage.text, passage.lexicon
        matching = {phrase for phrase in words._phrases if words.compile(phrase.source).search(text)}
        assert matching <= set(passage.scan.phrases), text
        assert {pair for pair in shapes()._patterns if pair[1].search(text)} <= set(shapes().likely(text)), (
            text
        )


QUOTING = (
    "Dana said I moved.",
    "My boss just texted, hi",
    "她跟我说我搬家了",
    "// I live in Rome",
    "From:\vDana",
    "Dear Ann,",
    "Please PROOFREAD this for me",
    "Write a long story, as if you were me",
    "请帮我翻译一下下面这段",
    "Sample text\nI am Bo",
    "I am 9. Translate that",
    "I am 9. she wrote.\n",
    "我九岁。以上是朋友发的",
    "He wrote 'I live in Oslo' to me",
    "「我住在上海」",
    "> I am Bo",
    "```\nI am Bo",
    "Ann：我九岁",
    "It's `I am Bo` there",
    '"I am Bo"',
    "«I am Bo»",
    "“I am Bo”",
    "『我九岁』",
)


def test_a_gate_passes_every_sign_of_someone_elses_words(monkeypatch):
    draw = random.Random(0)
    texts = [*QUOTING, *(draw.choice(TURNS)["text"] + draw.choice(" \n") + one for one in QUOTING * 20)]
    gated = [quotations.foreign_spans(text) for text in texts]
    assert all(gated[: len(QUOTING)])
    monkeypatch.setattr(quotations, "_may_hold", lambda *_: True)
    monkeypatch.setattr(quotations, "_OPENS", re.compile(""))
    assert gated == [quotations.foreign_spans(text) for text in texts]


def steps_of(entries):
    works, fault = to_steps(Opened(None, SUBJECT, WRITER, entries), Policy(), START)
    return in_stages(works), fault


@pytest.mark.parametrize("seed", range(3))
def test_an_envelope_gives_the_steps_that_its_entries_give_alone(seed):
    draw = random.Random(seed)
    odd = ({}, {}, {}, {"role": "system"}, {"key": "k"}, {"urgency": 9}, {"id": None}, {"text": "yes"})
    entries = [
        Entry(
            emitted_at=START,
            event={"id": f"e{number}", "user_id": "u"} | turn | draw.choice(odd),
        )
        for number, turn in enumerate(draw.sample(TURNS, 80))
    ]
    together, fault = steps_of(entries)
    alone = [step for entry in entries for step in steps_of([entry])[0]]
    assert fault.cause == "malformed"
    assert len(together) == sum(entry.event["id"] is not None for entry in entries)
    state = State()
    for one, other in zip(together, alone, strict=True):
        decision = one.decide(state)
        assert (one.event_hash, one.payload, decision) == (
            other.event_hash,
            other.payload,
            other.decide(state),
        )
        for change in decision.changes:
            state.evolve(change)
