"""Turns a model's published files into a prepared folder."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mnemolog.language.models import layout
from mnemolog.language.models.checkpoint import Checkpoint
from mnemolog.language.models.graph import Architecture, build_graph, upgrade_graph
from mnemolog.language.models.layout import Head, Manifest, Task, Template
from mnemolog.schemas.errors import SetupRequired

_WORDS = "embeddings.word_embeddings.weight"
_POOLING: dict[str, Head] = {
    "cls": "cls",
    "cls_token": "cls",
    "mean": "mean",
    "mean_tokens": "mean",
    # It differs from the mean only in length, and vectors are normalised.
    "mean_sqrt_len_tokens": "mean",
    "max": "max",
    "max_tokens": "max",
}


def convert(model: str, source: Path, target: Path, task: Task) -> None:
    try:
        _convert(source, target, task)
    except FileNotFoundError as error:
        raise SetupRequired(
            f"cannot use {model} as the {task}: it has no {Path(error.filename).name}"
        ) from None
    except KeyError as error:
        raise SetupRequired(f"cannot use {model} as the {task}: its files lack {error}") from None
    except ValueError as error:
        raise SetupRequired(f"cannot use {model} as the {task}: {error}") from None
    _flush(target)


def upgrade(older: Path, target: Path) -> None:
    """From an older format. The published files are not needed."""
    shutil.copytree(older, target, dirs_exist_ok=True)
    (target / layout.GRAPH).write_bytes(upgrade_graph((older / layout.GRAPH).read_bytes()))
    _flush(target)


def _flush(target: Path) -> None:
    """The folder is renamed into place next; a power cut must not leave it there with empty files."""
    for path in target.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def _convert(source: Path, target: Path, task: Task) -> None:
    config = _read(source / "config.json")
    if config["model_type"] not in ("bert", "xlm-roberta"):
        raise ValueError(f"only BERT and XLM-R models run locally, and it is {config['model_type']}")
    if (
        config.get("hidden_act", "gelu") != "gelu"
        or config.get("position_embedding_type", "absolute") != "absolute"
    ):
        raise ValueError("only models with GELU and absolute positions run locally")
    weights = Checkpoint(source / "model.safetensors")
    architecture = Architecture(
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        epsilon=config.get("layer_norm_eps", 1e-12),
        first_position=0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1,
        head=_pooling(source) if task == "embedder" else _logit(weights),
    )
    options = _read(source / "sentence_bert_config.json", optional=True)
    positions = config["max_position_embeddings"] - architecture.first_position
    manifest = Manifest(
        width=architecture.width,
        max_tokens=min(options.get("max_seq_length") or positions, positions, 512),
        lowercase=options.get("do_lower_case", False),
        template=_copy_tokenizer(source, target),
    )
    (target / layout.GRAPH).write_bytes(build_graph(architecture, weights))
    (target / layout.MANIFEST).write_bytes(msgspec.json.encode(manifest))
    _write_words(weights, target / layout.WORDS)


def _read(path: Path, optional: bool = False) -> Any:
    return {} if optional and not path.exists() else json.loads(path.read_bytes())


def _pooling(source: Path) -> Head:
    """Without a pooling module, sentence-transformers takes the mean."""
    head: Head = "mean"
    for module in _read(source / "modules.json", optional=True):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            config = _read(source / module["path"] / "config.json")
            flags = [key for key in config if key.startswith("pooling_mode_") and config[key]]
            mode = str(config.get("pooling_mode") or "+".join(flags).replace("pooling_mode_", ""))
            if mode not in _POOLING:
                raise ValueError(f"its pooling ({mode}) is not one of CLS, mean and max")
            head = _POOLING[mode]
        elif kind not in ("Transformer", "Normalize"):
            raise ValueError(f"its {kind} module is not supported")
    return head


def _logit(weights: Checkpoint) -> Head:
    names = [name for name in ("classifier.weight", "classifier.out_proj.weight") if name in weights]
    if not names or weights.shape(names[0])[0] != 1:
        raise ValueError("it is not a cross-encoder with one output")
    return "logit"


def _copy_tokenizer(source: Path, target: Path) -> Template:
    tokenizer = _read(source / layout.TOKENIZER)
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    reserved = frozenset(special.values())
    if "[CLS]" in special:
        end = special["[SEP]"]
        template = Template(special["[CLS]"], end, special["[UNK]"], (end,), 1, reserved)
    else:
        end = special["</s>"]
        template = Template(special["<s>"], end, special["<unk>"], (end, end), 0, reserved)

    if (source / layout.SENTENCEPIECE).exists() and (template.start, end, template.unknown) == (0, 2, 3):
        shutil.copyfile(source / layout.SENTENCEPIECE, target / layout.SENTENCEPIECE)
    else:
        # Without them as added tokens, "[SEP]" in a text is split like any other word.
        added = [token for token in tokenizer["added_tokens"] if not token["special"]]
        tokenizer |= {"added_tokens": added, "padding": None, "truncation": None, "post_processor": None}
        (target / layout.TOKENIZER).write_text(json.dumps(tokenizer))
    return template


def _write_words(weights: Checkpoint, path: Path) -> None:
    """The word table stays outside the graph, so that processes can map one copy of it."""
    count, width = weights.shape(_WORDS)
    row = np.dtype([("scale", np.float32, (1,)), ("values", np.int8, (width,))])
    table = np.lib.format.open_memmap(path, "w+", row, (count,))
    for first in range(0, count, 8192):
        rows = weights.read(_WORDS, first, 8192)
        scale = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12) / 127
        table["scale"][first : first + 8192] = scale
        table["values"][first : first + 8192] = np.rint(rows / scale)
    table.flush()
