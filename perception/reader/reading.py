"""What the reader says of a turn, and the thresholds that go with its weights (docs/reader.md)."""

from dataclasses import dataclass
from typing import Literal, get_args

About = Literal["user", "relative", "pet", "other"]
Topic = Literal[
    "identity", "home", "work", "education", "family", "social", "pets", "health", "food", "hobbies",
    "media", "travel", "possessions", "beliefs", "traits", "preferences", "plans", "events",
]  # fmt: skip

# In the order of the head's outputs.
ABOUTS: tuple[About, ...] = get_args(About)
TOPICS: tuple[Topic, ...] = get_args(Topic)

# A sentence is quoted from this confidence on: in a turn of up to 90 bytes, and in one of 150 or more.
# The labelled turns are short, and on long ones the head is too sure.
LASTING = {90: 0.65, 150: 0.9}
# Below this, a turn replaces nothing, and `Reader.replacements` need not be asked.
ANNOUNCES_CHANGE = 0.03
# Enough to put the later text above the earlier, but not to claim anything.
LIKELY = 0.2
# Enough to say that the earlier text was corrected.
SURE = 0.9


@dataclass(frozen=True, slots=True)
class Statement:
    """Whole sentences to quote, as a span of the turn's own words."""

    start: int
    end: int
    about: About
    topic: Topic
    confidence: float  # the probability that the span holds a lasting statement


@dataclass(frozen=True, slots=True)
class Reading:
    statements: tuple[Statement, ...] = ()
    announces_change: float = 0.0
