"""The learned reader: finds lasting statements in a turn, and judges what a later one replaces."""

from mnemolog.perception.reader.features import ENCODER
from mnemolog.perception.reader.reader import Reader
from mnemolog.perception.reader.reading import (
    ANNOUNCES_CHANGE,
    LIKELY,
    SURE,
    TOPICS,
    About,
    Reading,
    Statement,
    Topic,
)

__all__ = [
    "ANNOUNCES_CHANGE",
    "ENCODER",
    "LIKELY",
    "SURE",
    "TOPICS",
    "About",
    "Reader",
    "Reading",
    "Statement",
    "Topic",
]
