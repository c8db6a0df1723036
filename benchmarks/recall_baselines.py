"""What recall is compared with. Each gives the ten best distinct turns for each of a corpus's questions."""

import re
from collections import Counter, defaultdict

import numpy as np

from mnemolog.perception.sentences import split

K1, B, TOP_K = 1.2, 0.75, 10
_HAN = "[\u4e00-\u9fff]"
_WORD = re.compile(rf"(?=({_HAN}{{2}}))|((?:(?!{_HAN})\w)+)")


def bm25(corpus):
    """Over whole turns: lower-case words, with no stemming or stop words, and pairs of Chinese characters."""
    counts = [Counter(_words(_said(turn, turn.text))) for turn in corpus.turns]
    lengths = np.array([each.total() for each in counts])
    damping, postings = K1 * (1 - B + B * lengths / lengths.mean()), defaultdict(list)
    for row, each in enumerate(counts):
        for word, count in each.items():
            postings[word].append((row, count))
    for question in corpus.questions:
        scores = np.zeros(len(counts))
        for word in postings.keys() & _words(question.text):
            rows, found = np.array(postings[word]).T
            rarity = np.log1p((len(counts) - len(rows) + 0.5) / (len(rows) + 0.5))
            scores[rows] += rarity * found * (K1 + 1) / (found + damping[rows])
        yield _best([turn.id for turn in corpus.turns], scores)


def vectors_alone(corpus, models):
    """A long turn is cut as ingest cuts it, and competes by its best part."""
    ids, texts = zip(
        *((turn.id, _said(turn, part)) for turn in corpus.turns for part in split(turn.text)), strict=True
    )
    matrix = models.embed(texts)
    for vector in models.embed([question.text for question in corpus.questions]):
        yield _best(ids, matrix @ vector)


def _said(turn, text):
    return f"{turn.speaker}: {text}" if turn.speaker else text


def _words(text):
    return [pair or word for pair, word in _WORD.findall(text.lower())]


def _best(ids, scores):
    return list(dict.fromkeys(ids[row] for row in np.argsort(-scores, kind="stable")))[:TOP_K]
