"""The shipped heads on the default encoder. The figures are measured by training/measure.py."""

import numpy as np
import pytest

from mnemolog.infra.settings import Settings, load_settings
from mnemolog.language.embedders import Embedders
from mnemolog.perception.reader import ANNOUNCES_CHANGE, ENCODER, Reader, Reading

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


def link(reader, earlier, later):
    announced = read(reader, later).announces_change >= ANNOUNCES_CHANGE
    return reader.replacements(later, [earlier])[0] if announced else 0


def test_it_shares_the_default_embedder_and_gives_its_vectors(reader):
    assert Settings().embedder.model == ENCODER
    embedder = EMBEDDERS.get(ENCODER, None)
    texts = ["I live in Leeds.", "我住在北京。", *ODD, "I live in Leeds."]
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
