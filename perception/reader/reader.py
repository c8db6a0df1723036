"""Runs the two heads on the token states of the default encoder."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mnemolog.language.embedders import Embedders
from mnemolog.language.models.local import Encoding, LocalEmbedder, open_session
from mnemolog.perception.reader.features import ENCODER, LAYERS, same_tokens, sentence_masks
from mnemolog.perception.reader.quoting import least_confidence, quote
from mnemolog.perception.reader.reading import Reading
from mnemolog.perception.reader.sentences import says_nothing

WEIGHTS = Path(__file__).parent / "weights"
STATEMENT_HEAD = "statements.onnx"
REPLACEMENT_HEAD = "replacements.onnx"


class Reader:
    """Safe to call from several threads. A text's result is the same in any batch."""

    def __init__(self, embedder: LocalEmbedder, weights: Path = WEIGHTS) -> None:
        if embedder.name != ENCODER:
            raise ValueError(f"the reader was trained on {ENCODER}, and cannot read with {embedder.name}")
        self.embedder = embedder
        self._statements = open_session(weights / STATEMENT_HEAD)
        self._replacements = open_session(weights / REPLACEMENT_HEAD)

    @classmethod
    def load(cls, embedders: Embedders) -> Reader:
        """Shares the default encoder with `embedders`, which loads it if another embedder is in use."""
        embedder = embedders.get(ENCODER, None)
        assert isinstance(embedder, LocalEmbedder)
        return cls(embedder)

    def read(self, turns: Sequence[tuple[str, int]]) -> tuple[NDArray[np.float32], list[Reading]]:
        """Each turn is the text to embed, and the offset at which the speaker's own words start in it.

        The vectors are those of `self.embedder.embed`. Spans count from the offset.
        """
        distinct = list(dict.fromkeys(turns))
        results = self.embedder.encoder.map(self._read, distinct, lambda turn: len(turn[0]))
        found = dict(zip(distinct, results, strict=True))
        vectors = np.array([found[turn][0] for turn in turns], np.float32)
        return vectors.reshape(len(turns), self.embedder.width), [found[turn][1] for turn in turns]

    def replacements(self, later: str, earlier: Sequence[str]) -> list[float]:
        """For each of the speaker's earlier texts, the probability that `later` replaces it, or part of it.

        It encodes every text, so ask only about a turn that announces a change. Give no speaker's name.
        """
        if not earlier or says_nothing(later):
            return [0.0] * len(earlier)
        new = self._encode(later)
        return self.embedder.encoder.map(lambda text: self._replaces(new, text), earlier, len)

    def _encode(self, text: str) -> Encoding:
        return self.embedder.encode(text, LAYERS)

    def _read(self, turn: tuple[str, int]) -> tuple[NDArray[np.float32], Reading]:
        """The token states, of up to 2.4 MB, are let go at once."""
        encoding = self._encode(turn[0])
        return encoding.vector, self._reading(*turn, encoding)

    def _reading(self, text: str, offset: int, encoding: Encoding) -> Reading:
        sentences, mask = sentence_masks(text, offset, encoding.spans)
        if not sentences:
            return Reading()
        inputs = {"states": _joined(encoding), "mask": mask}
        roles, abouts, topics, change = self._statements.run(None, inputs)
        statements = quote(sentences, roles, abouts, topics, least_confidence(text[offset:]))
        return Reading(statements, float(change))

    def _replaces(self, new: Encoding, text: str) -> float:
        if says_nothing(text):
            return 0.0
        old = self._encode(text)
        if new.ids == old.ids:
            return 0.0
        inputs = {"later": _joined(new), "earlier": _joined(old), "same": same_tokens(new.ids, old.ids)}
        return float(self._replacements.run(None, inputs)[0])


def _joined(encoding: Encoding) -> NDArray[np.float32]:
    return np.concatenate(encoding.states, axis=1)
