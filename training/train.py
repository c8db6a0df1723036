"""Trains the reader's heads, and writes them into the package: `python -m training.train DATA`."""

import argparse
from pathlib import Path
from random import Random

import torch

from mnemolog.infra.settings import load_settings
from mnemolog.language.models import prepare_embedder
from mnemolog.language.models.local import LocalEmbedder
from mnemolog.perception.reader.features import ENCODER
from mnemolog.perception.reader.reader import REPLACEMENT_HEAD, STATEMENT_HEAD, WEIGHTS
from training import corpus
from training.fit import fit_replacements, fit_statements
from training.pair_examples import Pair, PairExamples
from training.spelling import Speller
from training.states import States
from training.turn_examples import TurnExample, TurnExamples


class Examples:
    """Those of one part. Each kind has its own seed, so that a change to one leaves the others cached."""

    def __init__(self, data: Path, part: corpus.Part, embedder: LocalEmbedder, seed: int) -> None:
        self.turns = [turn for turn in corpus.labelled_turns(data) if turn.part == part]
        self._attributes = [each for each in corpus.attributes(data) if each.turn.part == part]
        self._bookings = [each for each in corpus.bookings(data) if each.part == part]
        self._speller, self._seed = Speller(embedder.encoder.tokenizer.ids), seed

    def pairs(self) -> list[Pair]:
        return list(PairExamples(self.turns, self._attributes, self._bookings, *self._drawn("pairs")).all())

    def as_written(self) -> list[TurnExample]:
        return list(self._turns("single").single())

    def varied(self) -> list[TurnExample]:
        unlabelled = self._turns("unlabelled").unlabelled
        laters = {pair.later: pair.announces_change for pair in self.pairs()}
        marked = [(text, change) for text, change in laters.items() if change is not None][::2]
        return [
            *self.as_written(),
            *self._turns("joined").joined(),
            *self._turns("rewritten").rewritten(len(self.turns) // 4),
            *self._turns("alone").alone(),
            *self._turns("clauses").plain_clauses(),
            *self._turns("allergies").allergies(),
            *self._turns("surrounded").surrounded(),
            *self._turns("started").started(),
            *self._turns("impersonal").impersonal(self._bookings[::3]),
            *(
                unlabelled(each.text, bool(each.changes))
                for each in self._bookings
                for _ in range(3 if each.changes else 1)
            ),
            *(TurnExample(text, 0, None, change) for text, change in marked),
        ]

    def _turns(self, kind: str) -> TurnExamples:
        changes = {(each.turn.source, each.turn.row) for each in self._attributes if each.announces_change}
        return TurnExamples(self.turns, changes, *self._drawn(kind))

    def _drawn(self, kind: str) -> tuple[Speller, Random]:
        return self._speller, Random(f"{self._seed} {kind}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public sets")
    parser.add_argument("--head", choices=("statements", "replacements"), help="train only this one")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--states", type=Path, default=Path("build/states"), help="where token states are cached"
    )
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    options = parser.parse_args()

    torch.set_num_threads(1)
    embedder = LocalEmbedder(ENCODER, prepare_embedder(ENCODER, load_settings(resolved=False).cache), 1)
    train, tune = (Examples(options.data, part, embedder, options.seed) for part in ("train", "tune"))
    states = States(embedder, options.states, (each.text for each in train.as_written()[::20]))
    options.out.mkdir(parents=True, exist_ok=True)
    if options.head != "replacements":
        torch.manual_seed(options.seed)
        head = fit_statements(train.varied(), tune.as_written(), states, Random(options.seed))
        head.export(options.out / STATEMENT_HEAD)
    if options.head != "statements":
        torch.manual_seed(options.seed)
        judge = fit_replacements(train.pairs(), tune.pairs(), states, Random(options.seed))
        judge.export(options.out / REPLACEMENT_HEAD)


if __name__ == "__main__":
    main()
