"""The ranking's weights. `python -m benchmarks.recall_fit` fits those in `weights.json`."""

from functools import cache
from importlib.resources import files

import msgspec
import numpy as np

from mnemolog.language.models import Embedder

# These are set, not fitted: no public set has labels for them. A clear match leads the next by 2 or more,
# and each of the first four is bounded below that, so they order equal matches and bury no only answer.
IMPORTANCE = 1.0
USE = 0.6  # a third of it for the first use or repeat
CONFIDENCE = 1.5
FRESHNESS = 0.3
FRESHNESS_HALF_LIFE = 90 * 86_400.0
EXACT = 5.0
SUPERSEDED = 1.5  # added for a question about the past, and otherwise taken off

# No two of these have anything to do with each other.
_QUESTIONS = (
    "What is the tallest mountain in Africa?",
    "How often should I water a cactus?",
    "Which bus goes to the stadium?",
    "Who wrote this symphony?",
)
_STATEMENTS = (
    "I painted the garage door green.",
    "The invoice was paid in two parts.",
    "My cousin collects old stamps.",
    "We ran out of printer paper again.",
)


class Weights(msgspec.Struct, frozen=True):
    features: dict[str, float]
    reranked: dict[str, float]  # for `Ranking.with_logits`, on top of the first stage's score
    embedder: str  # the model that they were fitted with
    unrelated_cosine: float  # of that model
    # Logistic weights for whether a query has an answer at all; see `ranking.answerability`.
    answerable: list[float]
    answerable_by_keywords: list[float]


@cache
def fitted() -> Weights:
    return msgspec.json.decode(files(__package__).joinpath("weights.json").read_bytes(), type=Weights)


def unrelated_cosine(embedder: Embedder) -> float:
    """The usual cosine of a question and a statement that are unrelated."""
    vectors = embedder.embed(_QUESTIONS + _STATEMENTS)
    return round(float(np.mean(vectors[: len(_QUESTIONS)] @ vectors[len(_QUESTIONS) :].T)), 3)


def stretch_of(embedder: Embedder) -> float:
    """Turns this model's distances into those of the model that the weights are for."""
    if embedder.name == fitted().embedder:
        return 1.0
    return (1 - fitted().unrelated_cosine) / max(1 - unrelated_cosine(embedder), 0.05)
