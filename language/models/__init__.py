"""Embedders and rerankers. Importing this loads neither ONNX Runtime nor a tokenizer."""

from pathlib import Path

from mnemolog.language.models.protocols import Embedder, Reranker
from mnemolog.language.models.remote import RemoteEmbedder
from mnemolog.language.models.store import prepare_embedder, prepare_reranker

__all__ = [
    "Embedder",
    "RemoteEmbedder",
    "Reranker",
    "load_embedder",
    "load_reranker",
    "prepare_embedder",
    "prepare_reranker",
]


def load_embedder(model: str, cache: Path, threads: int = 1) -> Embedder:
    """Prepares the model first if need be. One call to `embed` uses up to `threads` cores."""
    from mnemolog.language.models.local import LocalEmbedder

    return LocalEmbedder(model, prepare_embedder(model, cache), threads)


def load_reranker(model: str, cache: Path, threads: int = 1) -> Reranker:
    """Prepares the model first if need be. One call to `score` uses up to `threads` cores."""
    from mnemolog.language.models.local import LocalReranker

    return LocalReranker(model, prepare_reranker(model, cache), threads)
