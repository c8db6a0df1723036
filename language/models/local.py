"""Runs a prepared model on ONNX Runtime."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from mnemolog.language.models import layout
from mnemolog.language.models.layout import Manifest
from mnemolog.language.models.tokenizer import Span, Tokenizer

# Token ids, and the type of each.
Tokens = tuple[list[int], list[int]]


Item = TypeVar("Item")
Result = TypeVar("Result")


class Encoding(NamedTuple):
    """What one pass makes of one text. The first and the last token are special, and have no span."""

    vector: NDArray[np.float32]
    ids: list[int]
    spans: list[Span]
    states: list[NDArray[np.float32]]  # [tokens, width] for each layer that was asked for


class Encoder:
    """Each text runs alone on one thread, so its result is the same in any batch and no thread spins."""

    def __init__(self, folder: Path, threads: int) -> None:
        self.manifest = msgspec.json.decode((folder / layout.MANIFEST).read_bytes(), type=Manifest)
        self.tokenizer = Tokenizer(folder, self.manifest)
        self._words = np.asarray(np.load(folder / layout.WORDS, mmap_mode="r"))
        self._session = open_session(folder / layout.GRAPH)
        self._result = self._session.get_outputs()[0].name
        self._pool = ThreadPoolExecutor(threads, "model") if threads > 1 else None

    def run(self, texts: Sequence[Tokens], width: int) -> NDArray[np.float32]:
        results = self.map(lambda tokens: self.run_one(tokens)[0], texts, lambda tokens: len(tokens[0]))
        return np.array(results, np.float32).reshape(len(texts), width)

    def run_one(self, tokens: Tokens, layers: Sequence[int] = ()) -> list[NDArray[np.float32]]:
        """The result, then the token states after each of `layers`."""
        ids, types = tokens
        rows = self._words[ids]
        inputs = {"words": (rows["values"] * rows["scale"])[None], "types": np.array(types, np.int64)}
        outputs = self._session.run([self._result, *map(layout.states_output, layers)], inputs)
        return [output[0] for output in outputs]

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], length: Callable[[Item], int]
    ) -> list[Result]:
        """Spreads `work` over the threads. The results are in the order of `items`."""
        # Longest first, so that the threads finish together.
        order = sorted(range(len(items)), key=lambda index: -length(items[index]))
        each = self._pool.map if self._pool and len(items) > 1 else map
        results = dict(zip(order, each(work, [items[index] for index in order]), strict=True))
        return [results[index] for index in range(len(items))]


class LocalEmbedder:
    def __init__(self, name: str, folder: Path, threads: int) -> None:
        self.encoder = Encoder(folder, threads)
        self.name = name
        self.width = self.encoder.manifest.width

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        tokens = [(ids, [0] * len(ids)) for ids in map(self.encoder.tokenizer.single, places)]
        vectors = _unit_rows(self.encoder.run(tokens, self.width))
        return vectors[[places[text] for text in texts]]

    def encode(self, text: str, layers: Sequence[int]) -> Encoding:
        """The vector of `embed`, with the token states after each of `layers`.

        Layer 0 is the embeddings. The last layer has no states, since it may compute only its first row.
        """
        ids, spans = self.encoder.tokenizer.locate(text)
        pooled, *states = self.encoder.run_one((ids, [0] * len(ids)), layers)
        return Encoding(_unit_rows(pooled[None])[0], ids, spans, states)


class LocalReranker:
    def __init__(self, name: str, folder: Path, threads: int) -> None:
        self._encoder = Encoder(folder, threads)
        self.name = name

    def score(self, query: str, texts: Sequence[str]) -> NDArray[np.float32]:
        tokenizer = self._encoder.tokenizer
        asked = tokenizer.ids(query)
        return self._encoder.run([tokenizer.pair(asked, tokenizer.ids(text)) for text in texts], 1).ravel()


def _unit_rows(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def open_session(graph: Path) -> Any:
    # ONNX Runtime reads this as it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    # A pattern is kept for every length of text, and the arena never gives back what a long text took.
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 3
    # The fused node is six times slower than the two that it replaces.
    return onnxruntime.InferenceSession(
        str(graph), options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )
