"""Runs a prepared model on ONNX Runtime."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from mnemolog.language.models import layout
from mnemolog.language.models.layout import Manifest
from mnemolog.language.models.tokenizer import Tokenizer

# Token ids, and the type of each.
Tokens = tuple[list[int], list[int]]


class Encoder:
    """Each text runs alone on one thread, so its result is the same in any batch and no thread spins."""

    def __init__(self, folder: Path, threads: int) -> None:
        self.manifest = msgspec.json.decode((folder / layout.MANIFEST).read_bytes(), type=Manifest)
        self.tokenizer = Tokenizer(folder, self.manifest)
        self._words = np.asarray(np.load(folder / layout.WORDS, mmap_mode="r"))
        self._session = _open_session(folder / layout.GRAPH)
        self._pool = ThreadPoolExecutor(threads, "model") if threads > 1 else None

    def run(self, texts: Sequence[Tokens], width: int) -> NDArray[np.float32]:
        # Longest first, so that the threads finish together.
        order = sorted(range(len(texts)), key=lambda index: -len(texts[index][0]))
        each = self._pool.map if self._pool and len(texts) > 1 else map
        results = np.empty((len(texts), width), np.float32)
        for index, result in zip(order, each(self._run_one, [texts[index] for index in order]), strict=True):
            results[index] = result
        return results

    def _run_one(self, tokens: Tokens) -> NDArray[np.float32]:
        ids, types = tokens
        rows = self._words[ids]
        inputs = {"words": (rows["values"] * rows["scale"])[None], "types": np.array(types, np.int64)}
        result: NDArray[np.float32] = self._session.run(None, inputs)[0].ravel()
        return result


class LocalEmbedder:
    def __init__(self, name: str, folder: Path, threads: int) -> None:
        self._encoder = Encoder(folder, threads)
        self.name = name
        self.width = self._encoder.manifest.width

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        tokens = [(ids, [0] * len(ids)) for ids in map(self._encoder.tokenizer.single, places)]
        vectors = self._encoder.run(tokens, self.width)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors[[places[text] for text in texts]]


class LocalReranker:
    def __init__(self, name: str, folder: Path, threads: int) -> None:
        self._encoder = Encoder(folder, threads)
        self.name = name

    def score(self, query: str, texts: Sequence[str]) -> NDArray[np.float32]:
        tokenizer = self._encoder.tokenizer
        asked = tokenizer.ids(query)
        return self._encoder.run([tokenizer.pair(asked, tokenizer.ids(text)) for text in texts], 1).ravel()


def _open_session(graph: Path) -> Any:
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
    return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
