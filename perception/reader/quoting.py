"""Turns the head's scores for each sentence into quotations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mnemolog.perception.reader.reading import ABOUTS, LASTING, TOPICS, Statement
from mnemolog.perception.reader.sentences import Sentence


def least_confidence(turn: str) -> float:
    (short, lowest), (long, highest) = LASTING.items()
    share = (len(turn.encode(errors="replace")) - short) / (long - short)
    return lowest + (highest - lowest) * min(max(share, 0), 1)


def quote(
    sentences: Sequence[Sentence],
    roles: NDArray[np.float32],
    abouts: NDArray[np.float32],
    topics: NDArray[np.float32],
    threshold: float,
) -> tuple[Statement, ...]:
    """`roles` holds each sentence's probabilities of being no statement, starting one and continuing one."""
    found: list[Statement] = []
    # A doubtful sentence may have only half the usual chance of being no statement.
    careful = 1 - (1 - threshold) / 2
    for place, (sentence, (_, starts, continues)) in enumerate(zip(sentences, roles.tolist(), strict=True)):
        if not sentence.quotable or starts + continues < threshold:
            continue
        about, topic = ABOUTS[abouts[place].argmax()], TOPICS[topics[place].argmax()]
        follows = bool(found) and found[-1].end == sentences[place - 1].end
        changes_topic = follows and found[-1].topic != topic
        if sentence.dependent or (continues > starts and not changes_topic):
            if follows:
                found[-1] = replace(found[-1], end=sentence.end)
        elif starts + continues >= (careful if sentence.doubtful else threshold):
            found.append(Statement(sentence.start, sentence.end, about, topic, min(starts + continues, 1.0)))
    return tuple(found)
