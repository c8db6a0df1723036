"""The two heads, and their export to ONNX."""

import tempfile
from pathlib import Path

import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from torch.nn import functional

from mnemolog.perception.reader.features import LAYERS
from mnemolog.perception.reader.reading import ABOUTS, TOPICS

STATE_WIDTH = 384 * len(LAYERS)
_MASKED = -1e4


class Projection(nn.Module):
    """Narrows standardised token states. It is most of a head's arithmetic, so it trains in bfloat16."""

    def __init__(self, width: int, dropped_features: float, dropped_tokens: float) -> None:
        super().__init__()
        self.dropped_features, self.dropped_tokens = dropped_features, dropped_tokens
        self.linear = nn.Linear(STATE_WIDTH, width)

    def forward(self, states: Tensor) -> Tensor:
        if self.training:
            states = states * functional.dropout(torch.ones_like(states[:, :1]), self.dropped_features)
            states = states * (torch.rand(*states.shape[:2], 1) >= self.dropped_tokens)
        weight, bias = self.linear.weight.to(states.dtype), self.linear.bias.to(states.dtype)
        return functional.gelu(functional.linear(states, weight, bias).float())


class StatementHead(nn.Module):
    """A bidirectional LSTM over the tokens, and attention pooling over each sentence."""

    def __init__(self, width: int = 128, poolings: int = 3) -> None:
        super().__init__()
        self.project = Projection(width, 0.35, 0.04)
        self.own = nn.Parameter(torch.zeros(width))
        self.context = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
        self.attention = nn.Linear(width, poolings)
        self.drop = nn.Dropout(0.2)
        self.hidden = nn.Linear(width * poolings, width)
        self.outputs = nn.Linear(width, 3 + len(ABOUTS) + len(TOPICS) + 1)
        self.tokens = nn.Linear(width, 1)

    def forward(self, states: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        """Logits of each sentence's role, subject and topic, the turn's change, and each token's label."""
        rows = self.project(states) + mask[:, -1, :, None] * self.own
        rows = self.drop(rows + self.context(self.drop(rows))[0])
        weights = (self.attention(rows).transpose(1, 2)[:, None] + (1 - mask[:, :, None]) * _MASKED).softmax(
            -1
        )
        pooled = (weights @ rows[:, None]).flatten(2)
        logits = self.outputs(self.drop(functional.gelu(self.hidden(pooled))))
        roles, abouts, topics = logits[:, :-1, :-1].split([3, len(ABOUTS), len(TOPICS)], -1)
        return roles, abouts, topics, logits[:, -1, -1], self.tokens(rows)[..., 0]


class ReplacementHead(nn.Module):
    """Aligns each text's tokens with the other's, and pools how they differ."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        likenesses = len(LAYERS) + 1
        self.project = Projection(width, 0.25, 0)
        self.key = nn.Linear(width, width, bias=False)
        self.mix = nn.Parameter(torch.full((likenesses,), 3.0))
        self.compare = nn.ModuleList(nn.Linear(3 * width + likenesses, width) for _ in range(2))
        self.context = nn.ModuleList(nn.Conv1d(width, width, 3, padding=1) for _ in range(2))
        self.drop = nn.Dropout(0.15)
        self.output = nn.Sequential(nn.Linear(4 * width, width), nn.GELU(), nn.Linear(width, 1))

    def forward(
        self, later: Tensor, earlier: Tensor, same: Tensor, in_later: Tensor, in_earlier: Tensor
    ) -> Tensor:
        new, old = self.project(later), self.project(earlier)
        layers = zip(later.chunk(len(LAYERS), -1), earlier.chunk(len(LAYERS), -1), strict=True)
        likeness = torch.stack([*((a @ b.transpose(1, 2)).float() / 384 for a, b in layers), same], -1)
        scores = (likeness * self.mix).sum(-1) + self.key(new) @ self.key(old).transpose(1, 2) / 8
        sides = (
            self._side(0, new, old, scores, likeness, in_later, in_earlier),
            self._side(1, old, new, scores.transpose(1, 2), likeness.transpose(1, 2), in_earlier, in_later),
        )
        return self.output(self.drop(torch.cat(sides, -1)))[:, 0]

    def _side(
        self,
        side: int,
        rows: Tensor,
        others: Tensor,
        scores: Tensor,
        likeness: Tensor,
        real: Tensor,
        real_others: Tensor,
    ) -> Tensor:
        aligned = (scores + (1 - real_others[:, None]) * _MASKED).softmax(-1) @ others
        features = torch.cat([rows, rows * aligned, (rows - aligned).abs(), 3 * likeness.amax(2)], -1)
        compared = functional.relu(self.compare[side](self.drop(features))) * real[..., None]
        compared = compared + functional.relu(self.context[side](compared.transpose(1, 2))).transpose(1, 2)
        compared = compared * real[..., None]
        return torch.cat([compared.amax(1), compared.sum(1) / real.sum(1, keepdim=True)], -1)


class _Shipped(nn.Module):
    """A head for one text or pair, from raw states to calibrated probabilities."""

    def __init__(self, head: nn.Module, mean: Tensor, spread: Tensor, temperature: float) -> None:
        super().__init__()
        self.head, self.mean, self.scale, self.temperature = head, mean, 1 / spread, temperature

    def standardised(self, states: Tensor) -> Tensor:
        return ((states - self.mean) * self.scale)[None]

    def save(self, path: Path, inputs: dict[str, Tensor], axes: dict[str, dict[int, str]]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            exact = Path(folder) / "exact.onnx"
            torch.onnx.export(
                self.eval(), tuple(inputs.values()), exact,
                input_names=list(inputs), dynamic_axes=axes, opset_version=17, dynamo=False,
            )  # fmt: skip
            # Seven bits, as in the encoder: with eight, the sums of AVX2's byte multiplication saturate.
            # The LSTM stays in floats, where it is faster.
            quantize_dynamic(exact, path, ["MatMul"], per_channel=True, reduce_range=True)


class ShippedStatements(_Shipped):
    def forward(self, states: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        roles, abouts, topics, change, _ = self.head(states[None], mask[None])
        return (roles[0] / self.temperature).softmax(-1), abouts[0], topics[0], change[0].sigmoid()

    def export(self, path: Path) -> None:
        # Folded into the projection, standardising costs nothing.
        linear = self.head.project.linear
        linear.weight.data *= self.scale
        linear.bias.data -= linear.weight.data @ self.mean
        inputs = {"states": torch.zeros(5, STATE_WIDTH), "mask": torch.ones(3, 5)}
        self.save(path, inputs, {"states": {0: "tokens"}, "mask": {0: "rows", 1: "tokens"}})


class ShippedReplacements(_Shipped):
    def forward(self, later: Tensor, earlier: Tensor, same: Tensor) -> Tensor:
        real = torch.ones_like(same)[None]
        logit = self.head(
            self.standardised(later), self.standardised(earlier), same[None], real[..., 0], real[:, 0]
        )
        return (logit[0] / self.temperature).sigmoid()

    def export(self, path: Path) -> None:
        inputs = {
            "later": torch.zeros(5, STATE_WIDTH),
            "earlier": torch.zeros(7, STATE_WIDTH),
            "same": torch.ones(5, 7),
        }
        self.save(path, inputs, {"later": {0: "new"}, "earlier": {0: "old"}, "same": {0: "new", 1: "old"}})
