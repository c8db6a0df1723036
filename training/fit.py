"""Fits each head to its examples, and calibrates it on the tuning part."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.nn.utils.rnn import pad_sequence

from mnemolog.perception.reader.features import same_tokens, sentence_masks
from mnemolog.perception.reader.reading import ABOUTS, TOPICS
from training.networks import ReplacementHead, ShippedReplacements, ShippedStatements, StatementHead
from training.pair_examples import Pair
from training.states import States, Tokens
from training.turn_examples import TurnExample

Item = TypeVar("Item")
_UNKNOWN = -100
_STATEMENT_EPOCHS = 4
_REPLACEMENT_EPOCHS = 6
_BATCH_TOKENS = 1_200
_TEMPERATURES = [step / 20 for step in range(14, 50)]


class _Targets(NamedTuple):
    states: Tensor
    mask: Tensor
    sentences: Tensor  # the role, subject and topic of each
    tokens: Tensor
    change: float


def fit_statements(
    train: Sequence[TurnExample], tune: Sequence[TurnExample], states: States, random: Random
) -> ShippedStatements:
    encoded = states.of(example.text for example in (*train, *tune))
    training, tuning = ([_targets(each, encoded[each.text]) for each in part] for part in (train, tune))
    head = StatementHead()

    def run(batch: Sequence[_Targets]) -> tuple[tuple[Tensor, ...], Tensor]:
        sentences = _padded([each.sentences for each in batch], _UNKNOWN)
        rows = _padded([each.states for each in batch])
        mask = torch.zeros(len(batch), sentences.shape[1] + 1, rows.shape[1])
        for place, each in enumerate(batch):
            mask[place, : len(each.mask) - 1, : len(each.states)] = each.mask[:-1]
            mask[place, -1, : len(each.states)] = each.mask[-1]
        return head(rows, mask), sentences

    def loss(batch: Sequence[_Targets]) -> Tensor:
        (*logits, change, tokens), sentences = run(batch)
        role, about, topic = (
            cross_entropy(each.flatten(0, 1), sentences[..., column].flatten(), reduction="sum")
            for column, each in enumerate(logits)
        )
        in_statement = _known_loss(tokens, _padded([each.tokens for each in batch], _UNKNOWN))
        changed = _known_loss(change, torch.tensor([each.change for each in batch]))
        return (role + 0.3 * about + 0.3 * topic + 0.05 * in_statement + 0.7 * changed) / 64

    _descend(head, loss, training, lambda each: len(each.states), _STATEMENT_EPOCHS, random)
    with torch.no_grad():
        results = [run(batch) for batch in _batches(tuning, lambda each: len(each.states), random)]
    logits = torch.cat([outputs[0].flatten(0, 1) for outputs, _ in results])
    roles = torch.cat([sentences[..., 0].flatten() for _, sentences in results])
    temperature = _calibrate(lambda value: cross_entropy(logits / value, roles))
    return ShippedStatements(head, states.mean, states.spread, temperature)


def fit_replacements(
    train: Sequence[Pair], tune: Sequence[Pair], states: States, random: Random
) -> ShippedReplacements:
    encoded = states.of(text for pair in (*train, *tune) for text in pair[:2])
    head = ReplacementHead()

    def length(pair: Pair) -> int:
        return max(len(encoded[pair.earlier].ids), len(encoded[pair.later].ids))

    def run(batch: Sequence[Pair]) -> tuple[Tensor, Tensor]:
        sides = [encoded[pair.later] for pair in batch], [encoded[pair.earlier] for pair in batch]
        later, earlier = (_padded([each.states for each in side]) for side in sides)
        real = (_padded([torch.ones(len(each.ids)) for each in side]) for side in sides)
        same = torch.zeros(len(batch), later.shape[1], earlier.shape[1])
        for place, (new, old) in enumerate(zip(*sides, strict=True)):
            same[place, : len(new.ids), : len(old.ids)] = torch.from_numpy(same_tokens(new.ids, old.ids))
        return head(later, earlier, same, *real), torch.tensor([float(pair.replaces) for pair in batch])

    _descend(head, lambda batch: _known_loss(*run(batch)) / 64, train, length, _REPLACEMENT_EPOCHS, random)
    with torch.no_grad():
        logits, targets = map(torch.cat, zip(*map(run, _batches(tune, length, random)), strict=True))
    temperature = _calibrate(lambda value: binary_cross_entropy_with_logits(logits / value, targets))
    return ShippedReplacements(head, states.mean, states.spread, temperature)


def _targets(example: TurnExample, tokens: Tokens) -> _Targets:
    found, mask = sentence_masks(example.text, example.offset, tokens.spans)
    sentences = torch.full((len(found), 3), _UNKNOWN)
    inside = torch.full((len(tokens.ids),), float(_UNKNOWN))
    if example.labels is not None:
        started = set()
        for place, sentence in enumerate(found):
            overlaps = {
                each: min(each.end, sentence.end) - max(each.start, sentence.start) for each in example.labels
            }
            labels = [label for label, overlap in overlaps.items() if overlap > 1]
            if not labels:
                sentences[place, 0] = 0
                continue
            main = max(labels, key=overlaps.__getitem__)
            role = 2 if labels[0] in started else 1
            sentences[place] = torch.tensor([role, ABOUTS.index(main.about), TOPICS.index(main.topic)])
            started.update(labels)
        ends = (end - example.offset for _, end in tokens.spans)
        inside[1:-1] = torch.tensor(
            [any(each.start < end <= each.end for each in example.labels) for end in ends]
        )
    change = _UNKNOWN if example.change is None else example.change
    return _Targets(tokens.states, torch.from_numpy(mask), sentences, inside, float(change))


def _descend(
    head: nn.Module,
    loss: Callable[[Sequence[Item]], Tensor],
    items: Sequence[Item],
    length: Callable[[Item], int],
    epochs: int,
    random: Random,
) -> None:
    rounds = [_batches(items, length, random) for _ in range(epochs)]
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, sum(map(len, rounds)), pct_start=0.1)
    for number, batches in enumerate(rounds, 1):
        total = 0.0
        for batch in batches:
            optimizer.zero_grad()
            value = loss(batch)
            value.backward()
            nn.utils.clip_grad_norm_(head.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            total += value.item()
        print(f"{type(head).__name__}, epoch {number}: loss {total / len(batches):.3f}", flush=True)
    head.eval()


def _batches(items: Sequence[Item], length: Callable[[Item], int], random: Random) -> list[list[Item]]:
    """Of like length, so that there is hardly any padding for the LSTM to read."""
    batches: list[list[Item]] = [[]]
    for item in sorted(items, key=lambda item: length(item) + 2 * random.random()):
        if len(batches[-1]) * length(item) > _BATCH_TOKENS:
            batches.append([])
        batches[-1].append(item)
    random.shuffle(batches)
    return batches


def _calibrate(loss: Callable[[float], Tensor]) -> float:
    temperature = min(_TEMPERATURES, key=lambda value: loss(value).item())
    print(f"Tuning part: loss {loss(temperature):.4f} at temperature {temperature}", flush=True)
    return temperature


def _known_loss(logits: Tensor, targets: Tensor) -> Tensor:
    known = targets != _UNKNOWN
    return binary_cross_entropy_with_logits(logits[known], targets[known], reduction="sum")


def _padded(rows: list[Tensor], filler: float = 0) -> Tensor:
    return pad_sequence(rows, batch_first=True, padding_value=filler)
