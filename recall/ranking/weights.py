"""The ranking's constants. `python -m benchmarks.recall_fit` prints those that are fitted."""

from collections.abc import Mapping

Weights = Mapping[str, float]

# Fitted on several public sets at once: one for each of the signals in features.py.
FEATURES: Weights = {
    "keywords": 0.8,
    "vector": 0.6,
    "vector.feedback": 0.4,
    "neighbours.coverage": 1.5,
    "neighbours.asked": 0.6,
    "session.coverage": 2.0,
    "session.best": 0.6,
    "speaker.named": 1.5,
    "speaker.role": 2.2,
    "time.period": 4.5,
    "time.when": 1.7,
    "topic": 0.7,
    "substance.stated": 0.3,
    "substance.personal": 0.6,
    "substance.names": 0.3,
    "substance.new": 0.6,
    "substance.opening": 0.7,
}
# Fitted: the log-odds that a query has an answer, from 1 and `Ranking.signs_of_an_answer`.
ANSWERABLE = (-1.1, 42.1, 2.5, -0.5)
ANSWERABLE_BY_KEYWORDS = (-2.0, 5.6)  # from 1 and the root of the keyword coverage
# Below this chance, the context says that nothing relevant is stored.
NO_ANSWER = 0.08

# The rest are set. A clear match leads the next by 2 or more, and each of the first four is bounded below
# that, so they order equal matches and bury no only answer.
IMPORTANCE = 1.0
USE = 0.6  # a third of it for the first use or repeat
CONFIDENCE = 1.5
FRESHNESS = 0.3
FRESHNESS_HALF_LIFE = 90 * 86_400.0
EXACT = 5.0
SUPERSEDED = 1.5  # added for a question about the past, and otherwise taken off
VARIETY = 0.3  # taken off for each better turn of the same conversation, if the query asks for a list
RERANKER = 1.0  # taken off for each unit of the logarithm of the cross-encoder's rank
