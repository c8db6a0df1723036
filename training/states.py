"""The encoder's token states for the training texts. Each text is encoded once, and kept on disk."""

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from mnemolog.language.models.local import LocalEmbedder
from mnemolog.perception.reader.features import LAYERS


class Tokens(NamedTuple):
    ids: list[int]
    spans: list[tuple[int, int]]
    states: torch.Tensor  # standardised, in bfloat16


class States:
    def __init__(self, embedder: LocalEmbedder, folder: Path, sample: Iterable[str]) -> None:
        """`sample` gives the mean and the spread by which states are standardised."""
        folder.mkdir(parents=True, exist_ok=True)
        self._embedder = embedder
        self._store = sqlite3.connect(folder / f"states-{'-'.join(map(str, LAYERS))}.db")
        self._store.execute(
            "CREATE TABLE IF NOT EXISTS states (text TEXT PRIMARY KEY, tokens TEXT, rows BLOB)"
        )
        rows = torch.cat([self._raw(text).states for text in sample])
        self.mean, self.spread = rows.mean(0), rows.std(0)

    def of(self, texts: Iterable[str]) -> dict[str, Tokens]:
        found = {}
        with self._store:
            for text in dict.fromkeys(texts):
                raw = self._raw(text)
                found[text] = raw._replace(states=((raw.states - self.mean) / self.spread).bfloat16())
        return found

    def _raw(self, text: str) -> Tokens:
        stored = self._store.execute("SELECT tokens, rows FROM states WHERE text = ?", (text,)).fetchone()
        if stored is None:
            _, ids, spans, states = self._embedder.encode(text, LAYERS)
            stored = json.dumps([ids, spans]), np.concatenate(states, axis=1).astype(np.float16).tobytes()
            self._store.execute("INSERT INTO states VALUES (?, ?, ?)", (text, *stored))
        ids, spans = json.loads(stored[0])
        rows = np.frombuffer(stored[1], np.float16).reshape(len(ids), -1)
        return Tokens(ids, spans, torch.from_numpy(rows.copy()).float())
