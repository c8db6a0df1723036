"""The heads' inputs. Training makes them with this same code."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mnemolog.perception.reader.sentences import Sentence, sentences

if TYPE_CHECKING:
    from mnemolog.language.models.tokenizer import Span

# The heads were trained on these layers of this model, and mean nothing on another.
ENCODER = "ibm-granite/granite-embedding-107m-multilingual"
LAYERS = (1, 3, 5)


def sentence_masks(
    text: str, offset: int, spans: Sequence[Span]
) -> tuple[list[Sentence], NDArray[np.float32]]:
    """The sentences of `text[offset:]` that the encoder read to their end, and which tokens are in each.

    The mask has a row for each sentence, and a last one for all of the turn's own words.
    """
    ends = [end - offset for _, end in spans]
    found = [each for each in sentences(text[offset:]) if ends and each.end <= ends[-1]]
    mask = np.zeros((len(found) + 1, len(ends) + 2), np.float32)
    for row, sentence in enumerate(found):
        first = bisect_right(ends, sentence.start)
        mask[row, first + 1 : max(bisect_right(ends, sentence.end), first + 1) + 1] = 1
    mask[-1, bisect_right(ends, 0) + 1 :] = 1
    return found, mask


def same_tokens(later: Sequence[int], earlier: Sequence[int]) -> NDArray[np.float32]:
    return np.asarray(np.equal.outer(later, earlier), np.float32)
