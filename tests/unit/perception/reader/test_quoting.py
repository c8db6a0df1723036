"""From the head's scores to quotations."""

import numpy as np
import pytest

from mnemolog.perception.reader.features import sentence_masks
from mnemolog.perception.reader.quoting import least_confidence, quote
from mnemolog.perception.reader.sentences import sentences

NONE, STARTS, CONTINUES = (0.98, 0.01, 0.01), (0.02, 0.97, 0.01), (0.02, 0.01, 0.97)


def quoted(text, *roles):
    unscored = np.zeros((len(roles), 4))
    return [
        text[each.start : each.end]
        for each in quote(sentences(text), np.array(roles), unscored, unscored, 0.6)
    ]


@pytest.mark.parametrize(
    ("text", "roles", "expected"),
    [
        ("I have a dog. I teach.", (STARTS, STARTS), ["I have a dog.", "I teach."]),
        ("I have dogs. Two pugs.", (STARTS, CONTINUES), ["I have dogs. Two pugs."]),
        ("I have a dog. He is five.", (STARTS, STARTS), ["I have a dog. He is five."]),
        ("Look there. He is five.", (NONE, STARTS), []),
        ("I teach. Nice dogs. Two pugs.", (STARTS, NONE, CONTINUES), ["I teach."]),
        ("I run. I ran today.", ((0.3, 0.7, 0), (0.3, 0.7, 0)), ["I run."]),
        ("I have a dog?", (STARTS,), []),
        ("I have a dog.", ((0.5, 0.5, 0),), []),
    ],
)
def test_a_sentence_is_quoted_only_with_what_it_leans_on(text, roles, expected):
    assert quoted(text, *roles) == expected


def test_a_new_topic_starts_a_new_statement():
    text, roles = "I teach. I love to swim.", np.array([STARTS, CONTINUES])
    found = quote(sentences(text), roles, np.zeros((2, 4)), np.eye(2), 0.6)
    assert [text[each.start : each.end] for each in found] == ["I teach.", "I love to swim."]


def test_a_longer_turn_needs_more_confidence():
    assert least_confidence("") == least_confidence("a" * 50) < least_confidence("a" * 120)
    assert least_confidence("a" * 120) < least_confidence("字" * 60) == least_confidence("a" * 1200) < 1


def test_a_mask_leaves_out_the_speaker_and_what_the_encoder_did_not_reach():
    spans = [(0, 2), (2, 3), (3, 5), (5, 9), (9, 10), (10, 12)]
    found, mask = sentence_masks("Al: I run. I do not swim.", 4, spans)
    assert [(each.start, each.end) for each in found] == [(0, 6)]
    assert mask.tolist() == [[0, 0, 0, 1, 1, 1, 0, 0], [0, 0, 0, 1, 1, 1, 1, 1]]
