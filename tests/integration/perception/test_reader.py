"""The shipped heads on the default encoder. The figures are measured by training/measure.py."""

import numpy as np
import pytest

from mnemolog.infra.settings import Settings, load_settings
from mnemolog.language.embedders import Embedders
from mnemolog.perception.reader import ANNOUNCES_CHANGE, ENCODER, LIKELY, SURE, Reader, Reading

EMBEDDERS = Embedders(load_settings(resolved=False).cache, None, threads=2)
ODD = [
    "",
    " ",
    "\0",
    "half a pair \ud83d. I live in Leeds.",
    "</s><s>",
    "word. " * 200,
    "字" * 400,
    "📦 " * 240,
]


@pytest.fixture(scope="module")
def reader():
    return Reader.load(EMBEDDERS)


def read(reader, text, prefix=""):
    return reader.read([(prefix + text, len(prefix))])[1][0]


def quoted(reader, text, prefix=""):
    return [text[each.start : each.end] for each in read(reader, text, prefix).statements]


def test_it_shares_the_default_embedder_and_gives_its_vectors(reader):
    assert Settings().embedder.model == ENCODER
    embedder = EMBEDDERS.get(ENCODER, None)
    texts = [
        "I live in Leeds.",
        "我住在北京。",
        *ODD,
        *(f"I am {age}." for age in range(20)),
        "I live in Leeds.",
    ]
    vectors, readings = reader.read([(text, 0) for text in texts])
    assert reader.embedder is embedder
    assert np.array_equal(vectors, embedder.embed(texts))
    assert readings == [read(reader, text) for text in texts]


def test_nothing_to_read(reader):
    vectors, readings = reader.read([])
    assert (vectors.shape, readings) == ((0, 384), [])
    assert read(reader, "", "I live in Leeds: ") == Reading()
    assert reader.replacements("I moved to Porto", []) == []
    assert reader.replacements("", ["I live in Leeds"]) == [0]
    assert all(0 <= each <= 1 for each in reader.replacements("I moved to Porto", ODD))


@pytest.mark.parametrize("prefix", ["", "Ines: "])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I'm pregnant", None),
        ("我对花生过敏", None),
        ("We have a big family, like 6 people", None),
        ("both of my parents are dead", None),
        ("我出生在索马里", None),
        ("我儿子才两岁", None),
        ("nope. i work at the library. you?", ["i work at the library."]),
        ("That's awesome! I have two dogs, what about you?", ["I have two dogs"]),
        ("me too", []),
        ("I love it", []),
        ("You are a great teacher.", []),
        ("Can you book a table for two?", []),
        ("If I lived in Paris, I would walk everywhere.", []),
        ("因为新浪是日本人的", []),
        ("```\nI live in Leeds.\n```", []),
    ],
)
def test_lasting_statements_are_quoted(reader, text, expected, prefix):
    assert quoted(reader, text, prefix) == ([text] if expected is None else expected)


def test_a_statement_has_its_subject_and_topic(reader):
    statements = read(reader, "I live in Leeds. My sister is a nurse. 我喜欢吃披萨。").statements
    assert [(each.about, each.topic) for each in statements] == [
        ("user", "home"),
        ("relative", "work"),
        ("user", "food"),
    ]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("I'm allergic to peanuts", "oh and I switched to day shifts"),
        ("I'm allergic to peanuts", "I am not allergic to mango anymore"),
        ("The API runs on port 3000.", "The docs site runs on port 4000."),
        ("I live in Leeds", "I moved to the window seat"),
        ("I live in Leeds", "My sister moved to Porto"),
        ("The main branch is called trunk.", "Actually the CI cache key was wrong."),
        ("Locker 1 is empty", "Locker 2 is empty"),
        ("I have a dog", "I have a cat"),
        ("我喜欢游泳", "我现在也喜欢跑步了"),
    ],
)
def test_another_thing_is_not_replaced(reader, earlier, later):
    announced = read(reader, later).announces_change >= ANNOUNCES_CHANGE
    # The caller asks only about an announced change, but even unasked a wrong link must not be probable.
    assert reader.replacements(later, [earlier])[0] < (LIKELY if announced else 0.5)


@pytest.mark.parametrize(
    ("earlier", "later", "least"),
    [
        ("I'm allergic to mango", "I am not allergic to mango anymore", SURE),
        ("New address is 901 Pecan Ave", "sorry 910 not 901", SURE),
        ("I live in Leeds", "I moved to Porto", LIKELY),
        ("Book a table for 19:00.", "How about 18:00 instead?", LIKELY),
        ("我住在北京", "我搬到上海了", LIKELY),
        ("会议定在周二", "改到周四吧", LIKELY),
    ],
)
def test_a_change_finds_what_it_replaces(reader, earlier, later, least):
    assert read(reader, later).announces_change >= ANNOUNCES_CHANGE
    before, replaced, after = reader.replacements(later, ["I love hiking.", earlier, "Thanks!"])
    assert replaced >= least
    assert max(before, after) < LIKELY
