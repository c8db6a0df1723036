"""The files of a prepared model."""

from typing import Literal

import msgspec

GRAPH = "encoder.onnx"
WORDS = "words.npy"
MANIFEST = "manifest.json"
SENTENCEPIECE = "sentencepiece.bpe.model"
TOKENIZER = "tokenizer.json"

Task = Literal["embedder", "reranker"]

# How the last layer's rows become the output: a pooled vector, or a cross-encoder's logit.
Head = Literal["cls", "mean", "max", "logit"]


def states_output(layer: int) -> str:
    """The graph's output that holds each token's row after so many layers."""
    return f"states_{layer}"


class Template(msgspec.Struct, frozen=True):
    """The special tokens around one text or two."""

    start: int
    end: int
    unknown: int
    between: tuple[int, ...]
    second_type: int  # the token type of a pair's second text
    reserved: frozenset[int]  # ids that no text may produce


class Manifest(msgspec.Struct, frozen=True):
    width: int
    max_tokens: int
    lowercase: bool
    template: Template
