"""Builds the int8 ONNX graph of a BERT or XLM-R encoder.

The graph takes one text: its word vectors, [1, tokens, width], and its token types. Activations are
quantised by their own range, so in a batch each text's result would depend on the others, which may
be another person's. One text at a time also needs no padding.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, load_from_string, numpy_helper

from mnemolog.language.models.checkpoint import Checkpoint
from mnemolog.language.models.layout import Head, states_output

_FUSED = "com.microsoft"
_NORM = "LayerNormalization"
# Seven bits: with eight, the sums of AVX2's byte multiplication saturate.
_LARGEST_WEIGHT = 63


@dataclass(frozen=True)
class Architecture:
    width: int
    layers: int
    heads: int
    epsilon: float
    first_position: int
    head: Head


def build_graph(architecture: Architecture, weights: Checkpoint) -> bytes:
    builder = _Builder(architecture, weights)
    rows = builder.embeddings()
    for layer in range(architecture.layers):
        only_first = layer == architecture.layers - 1 and architecture.head in ("cls", "logit")
        rows = builder.layer(rows, f"encoder.layer.{layer}", only_first)
    inputs = [
        helper.make_tensor_value_info("words", TensorProto.FLOAT, [1, "tokens", architecture.width]),
        helper.make_tensor_value_info("types", TensorProto.INT64, ["tokens"]),
    ]
    output = helper.make_tensor_value_info(builder.head(rows), TensorProto.FLOAT, None)
    graph = helper.make_graph(builder.nodes, "encoder", inputs, [output], builder.constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
    return _with_states(helper.make_model(graph, opset_imports=opsets, ir_version=8))


def upgrade_graph(graph: bytes) -> bytes:
    """From an older format, which added and normalised in one node, and may give no token states."""
    model = load_from_string(graph)
    nodes = []
    for node in model.graph.node:
        if node.op_type == "SkipLayerNormalization":
            added, (epsilon,) = f"{node.output[0]}_sum", (each.f for each in node.attribute)
            nodes += [
                helper.make_node("Add", node.input[:2], [added]),
                helper.make_node(_NORM, [added, *node.input[2:]], node.output, epsilon=epsilon),
            ]
        elif node.op_type != "Identity":
            nodes.append(node)
    old = model.graph
    new = helper.make_graph(nodes, old.name, old.input, old.output[:1], old.initializer)
    return _with_states(helper.make_model(new, opset_imports=model.opset_import, ir_version=model.ir_version))


def _with_states(model: ModelProto) -> bytes:
    """Adds the rows that enter each layer as outputs, after the first."""
    # One normalisation ends the embeddings, and each layer has two.
    norms = [node for node in model.graph.node if node.op_type == _NORM]
    for layer, norm in enumerate(norms[:-1:2]):
        name = states_output(layer)
        model.graph.node.append(helper.make_node("Identity", [norm.output[0]], [name]))
        model.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    return bytes(model.SerializeToString())


class _Builder:
    def __init__(self, architecture: Architecture, weights: Checkpoint) -> None:
        self._architecture = architecture
        self._weights = weights
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def embeddings(self) -> str:
        positions = self._weights.read(
            "embeddings.position_embeddings.weight", self._architecture.first_position
        )
        zero = np.array([0], np.int64)
        placed = self._node(
            "Add", "words", self._node("Slice", positions, zero, self._node("Shape", "types"), zero)
        )
        typed = self._node("Gather", self._weights.read("embeddings.token_type_embeddings.weight"), "types")
        return self._add_and_norm(placed, self._node("Unsqueeze", typed, zero), "embeddings")

    def layer(self, rows: str, name: str, only_first: bool) -> str:
        """`only_first` computes only the first token's row, which is all that some heads read."""
        kept = self._node("Gather", rows, np.array([0], np.int64), axis=1) if only_first else rows
        query = self._dense(kept, f"{name}.attention.self.query")
        key = self._dense(rows, f"{name}.attention.self.key")
        value = self._dense(rows, f"{name}.attention.self.value")
        mixed = self._node(
            "MultiHeadAttention", query, key, value, domain=_FUSED, num_heads=self._architecture.heads
        )
        mixed = self._dense(mixed, f"{name}.attention.output.dense")
        kept = self._add_and_norm(mixed, kept, f"{name}.attention.output")
        wide = self._node("Gelu", self._dense(kept, f"{name}.intermediate.dense"), domain=_FUSED)
        return self._add_and_norm(self._dense(wide, f"{name}.output.dense"), kept, f"{name}.output")

    def head(self, rows: str) -> str:
        head = self._architecture.head
        if head != "logit":
            return self._node("ReduceMax" if head == "max" else "ReduceMean", rows, axes=[1], keepdims=0)
        bert = "classifier.weight" in self._weights
        inner, outer = ("pooler.dense", "classifier") if bert else ("classifier.dense", "classifier.out_proj")
        return self._exact_dense(self._node("Tanh", self._exact_dense(rows, inner)), outer)

    def _dense(self, rows: str, name: str) -> str:
        weight, bias = self._weights.read(f"{name}.weight").T, self._weights.read(f"{name}.bias")
        scale = np.maximum(np.abs(weight).max(axis=0), 1e-12) / _LARGEST_WEIGHT
        values = np.rint(weight / scale).astype(np.int8)
        return self._node("DynamicQuantizeMatMul", rows, values, scale, "", bias, domain=_FUSED)

    def _exact_dense(self, rows: str, name: str) -> str:
        product = self._node("MatMul", rows, self._weights.read(f"{name}.weight").T)
        return self._node("Add", product, self._weights.read(f"{name}.bias"))

    def _add_and_norm(self, rows: str, skip: str, name: str) -> str:
        gain, bias = (self._weights.read(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        epsilon = self._architecture.epsilon
        return self._node(_NORM, self._node("Add", rows, skip), gain, bias, epsilon=epsilon)

    def _node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: NDArray[Any]) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(values), name))
        return name
