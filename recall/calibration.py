"""Puts any embedder's cosines on one scale, so that a threshold means about the same with each."""

import numpy as np

from mnemolog.language.models import Embedder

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


def unrelated_cosine(embedder: Embedder) -> float:
    """The usual cosine of a question and a statement that are unrelated."""
    vectors = embedder.embed(_QUESTIONS + _STATEMENTS)
    return round(float(np.mean(vectors[: len(_QUESTIONS)] @ vectors[len(_QUESTIONS) :].T)), 3)
