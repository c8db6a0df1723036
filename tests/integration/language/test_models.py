"""The default models, as downloaded and converted, and the conversion of a folder."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from mnemolog.infra.settings import Settings, load_settings
from mnemolog.language.models import hub, load_embedder, load_reranker, prepare_embedder
from mnemolog.language.models.local import Encoder
from mnemolog.schemas.errors import SetupRequired

CACHE, DEFAULTS = load_settings(resolved=False).cache, Settings()
# The first components of each vector, and the logits below, are from sentence-transformers 5.3 in float32.
REFERENCE = {
    "Where does she live?": [0.042, 0.001, -0.018, 0.007, 0.045, 0.039, 0.053, 0.02],
    "I moved to Berlin last spring.": [0.034, 0.111, -0.046, 0.004, 0.011, -0.008, -0.007, -0.027],
    "我去年春天搬到了柏林。": [0.038, 0.127, -0.016, 0.013, 0.03, 0.022, -0.016, 0.004],
    "Order 5821 has shipped, with 2 items (blue) 📦": [
        -0.015,
        0.045,
        0.034,
        0.032,
        0.069,
        0.002,
        -0.002,
        0.042,
    ],
    "我每周三打羽毛球": [0.026, 0.11, 0.004, -0.009, 0.045, 0.042, 0.013, 0.015],
}
TEXTS = list(REFERENCE)
ODD = ["", " ", "\0", "half a pair \ud83d", "</s><s><mask>[SEP]", "word " * 20_000, "字" * 20_000]


@pytest.fixture(scope="module")
def embedder():
    return load_embedder(DEFAULTS.embedder.model, CACHE, threads=2)


@pytest.fixture(scope="module")
def reranker():
    return load_reranker(DEFAULTS.reranker.model, CACHE)


def test_vectors_agree_with_the_reference(embedder):
    vectors = embedder.embed(TEXTS)
    assert (vectors.shape, vectors.dtype, embedder.width) == ((5, 384), np.float32, 384)
    assert vectors[:, :8] == pytest.approx(np.array(list(REFERENCE.values())), abs=0.02)
    assert vectors @ vectors[1] == pytest.approx([0.636, 1.0, 0.9, 0.552, 0.601], abs=0.02)


def test_logits_agree_with_the_reference(reranker):
    logits = reranker.score("Where did I move to?", [TEXTS[1], TEXTS[3], "I live near the station."])
    assert logits == pytest.approx([4.62, -10.97, -7.12], abs=0.5)


def test_a_vector_is_the_same_in_any_batch_and_on_any_thread(embedder):
    together = embedder.embed([*TEXTS, TEXTS[0]])
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(lambda text: embedder.embed([text]), [*TEXTS, TEXTS[0]])))
    assert np.array_equal(together, alone)


def test_odd_text_gives_a_usable_result(embedder, reranker):
    assert np.linalg.norm(embedder.embed(ODD), axis=1) == pytest.approx(np.ones(len(ODD)), abs=1e-5)
    assert np.isfinite(reranker.score(ODD[-2], [ODD[0], ODD[3], ODD[-1]])).all()
    assert (embedder.embed([]).shape, reranker.score("a", []).shape) == ((0, 384), (0,))


def test_a_prepared_model_needs_no_hub(embedder, monkeypatch):
    monkeypatch.setattr(hub, "fetch", lambda *_: pytest.fail("it asked the hub"))
    tokenizer = Encoder(prepare_embedder(DEFAULTS.embedder.model, CACHE), 1).tokenizer
    assert not {0, 1, 2} & set(tokenizer.ids("<s> <pad> </s>"))


def test_one_pass_gives_the_same_vector_and_the_token_states(embedder):
    for text in [*TEXTS, *ODD]:
        encoding = embedder.encode(text, (0, 5))
        assert np.array_equal(encoding.vector, embedder.embed([text])[0])
        assert [states.shape for states in encoding.states] == [(len(encoding.spans) + 2, 384)] * 2
    text = "我住在北京。 ﬁne 📦"
    assert "".join(text[start:end] for start, end in embedder.encode(text, ()).spans) == text


@pytest.mark.parametrize("format", [1, 2])
def test_a_model_in_an_older_format_is_upgraded_without_the_hub(embedder, tmp_path, monkeypatch, format):
    monkeypatch.setattr(hub, "fetch", lambda *_: pytest.fail("it asked the hub"))
    prepared = prepare_embedder(embedder.name, CACHE)
    older = shutil.copytree(prepared, tmp_path / "models" / f"{prepared.name.rpartition('-')[0]}-{format}")
    model = onnx.load(older / "encoder.onnx")
    nodes = model.graph.node
    for at in reversed([at for at, node in enumerate(nodes) if node.op_type == "LayerNormalization"]):
        nodes[at].op_type, nodes[at].domain = "SkipLayerNormalization", "com.microsoft"
        nodes[at].input[:] = [*nodes[at - 1].input, *nodes[at].input[1:]]
        del nodes[at - 1]
    if format == 1:
        del nodes[1 - len(model.graph.output) :]
        del model.graph.output[1:]
    onnx.save(model, older / "encoder.onnx")

    upgraded = load_embedder(embedder.name, tmp_path)
    assert np.array_equal(upgraded.embed(TEXTS), embedder.embed(TEXTS))
    assert np.array_equal(upgraded.encode("tea", [3]).states, embedder.encode("tea", [3]).states)


def write_tiny_bert(folder, **config):
    """No layers, so that the expected vector can be worked out here. Gives the word table."""
    words = ["[UNK]", "[CLS]", "[SEP]", "tea", "rain"]
    table = np.random.default_rng(0).normal(size=(len(words), 8))
    tensors = {
        "word_embeddings.weight": table,
        "position_embeddings.weight": np.zeros((16, 8)),
        "token_type_embeddings.weight": np.zeros((2, 8)),
        "LayerNorm.weight": np.ones(8),
        "LayerNorm.bias": np.zeros(8),
    }
    header, data = {}, b""
    for name, values in tensors.items():
        start, data = len(data), data + values.astype("<f4").tobytes()
        header[f"embeddings.{name}"] = {
            "dtype": "F32",
            "shape": values.shape,
            "data_offsets": [start, len(data)],
        }
    encoded = json.dumps(header).encode()
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": id, "content": word, **flags} for id, word in enumerate(words[:3])],
        "normalizer": None,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: id for id, word in enumerate(words)},
        },
    }
    sizes = {
        "hidden_size": 8,
        "num_hidden_layers": 0,
        "num_attention_heads": 1,
        "max_position_embeddings": 16,
    }
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **sizes, **config}))
    return table


def test_a_folder_is_converted_and_pooled_by_the_mean(tmp_path):
    rows = write_tiny_bert(tmp_path / "model")[[1, 3, 4, 4, 2]]
    mean = ((rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True)).mean(0)
    [vector] = load_embedder(str(tmp_path / "model"), tmp_path).embed(["tea rain rain"])
    assert vector == pytest.approx(mean / np.linalg.norm(mean), abs=0.02)


def test_a_model_that_cannot_run_is_refused_with_the_cause(tmp_path):
    for name, config in {"t5": {"model_type": "t5"}, "bert": {}, "empty": {}, "cut": {}}.items():
        write_tiny_bert(tmp_path / name, **config)
    (tmp_path / "empty/model.safetensors").unlink()
    (tmp_path / "cut/model.safetensors").write_bytes((tmp_path / "bert/model.safetensors").read_bytes()[:-9])
    for load, name, cause in (
        (load_embedder, "t5", "only BERT and XLM-R"),
        (load_embedder, "empty", "no model.safetensors"),
        (load_embedder, "cut", "cannot use"),
        (load_embedder, "absent", "neither a folder nor"),
        (load_reranker, "bert", "not a cross-encoder"),
    ):
        with pytest.raises(SetupRequired, match=cause):
            load(str(tmp_path / name), tmp_path)
    assert not any(each.is_dir() for each in (tmp_path / "models").iterdir())


def test_a_file_without_its_pinned_hash_is_discarded(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(SetupRequired, match="pinned SHA-256"):
        hub.check_hashes("a/model", tmp_path, {"config.json": "0" * 64})
    assert not (tmp_path / "config.json").exists()
