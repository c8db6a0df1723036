"""Fits the classifier behind the rules, on every dialogue but the held-out ones.

    python -m benchmarks.perception_fit [--folds [--misses] [--keep FILE]]

It writes `stream_processors/rules/lexicon/classifier.tsv`. With `--folds` it writes nothing, and scores each
style of the training dialogues with models that were fitted on the other styles.
"""

import argparse
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.perception import first_in_process
from benchmarks.perception_cases import Cases, label_of, wording_cases
from benchmarks.perception_dialogues import DATA, Score, read, score
from benchmarks.recall_offline import Models
from mnemolog.memory.talk import guessing
from mnemolog.perception import lexicon
from mnemolog.perception.classifier import (
    LABELS,
    UNIT,
    WEIGHTS_FILE,
    Linear,
    amending,
    chances,
    models,
)
from mnemolog.perception.rules.wording import WORTH_A_LOOK

RIDGE = {"wording": 2.0, "setting": 10.0, "target": 2.0}
SHARED, NOTION_RIDGE = ("notion:", "group:", "role:"), 0.25
LEAST_TURNS = 3  # in which a sign must occur
LEAST_WEIGHT = 6
STEPS = 50
HEADER = (
    "# Written by `python -m benchmarks.perception_fit`: a model, a sign, and its weight for each class.\n"
)


class Fitted(Linear):
    def __init__(self, weights):
        super().__init__(weights)
        self.weights = weights


def fit(name, cases, classes, offsets=0.0):
    """A softmax with a ridge penalty, by Adam. A case is signs and a class; `offsets` are given scores."""
    rows, labels = map(list, zip(*cases, strict=True))
    counts = Counter(sign for row in rows for sign in row)
    signs = ["", *sorted(sign for sign, count in counts.items() if count >= LEAST_TURNS)]
    places = {sign: place for place, sign in enumerate(signs)}
    pairs = [
        (at, places[sign]) for at, row in enumerate(rows) for sign in ("", *sorted(row)) if sign in places
    ]
    owner, column = np.array(pairs).T
    wanted = np.eye(classes)[labels].T
    # A notion stands for many words, so it is held back less than any one of them.
    ridge = RIDGE[name] * np.array([NOTION_RIDGE if one.startswith(SHARED) else 1 for one in signs])
    weights, pace, spread = np.zeros((3, classes, len(signs)))
    for step in range(1, STEPS + 1):
        scores = np.array([np.bincount(owner, one[column]) for one in weights]) + offsets
        odds = np.exp(scores - scores.max(axis=0))
        errors = odds / odds.sum(axis=0) - wanted
        slope = np.array([np.bincount(column, one[owner]) for one in errors]) + ridge * weights
        pace, spread = 0.8 * pace + 0.2 * slope, 0.99 * spread + 0.01 * slope**2
        weights -= 0.25 * (1 - step / STEPS) * pace / (np.sqrt(spread / (1 - 0.99**step)) + 1e-6)
    whole = np.rint(UNIT * weights.T).astype(int).tolist()
    kept = zip(signs, map(tuple, whole), strict=True)
    return Fitted({sign: row for sign, row in kept if not sign or max(map(abs, row)) >= LEAST_WEIGHT})


class Material:
    """The cases of each style. Each style also has a share of the ordinary talk."""

    def __init__(self):
        self.files, self.cases, self.ordinary = defaultdict(list), defaultdict(Cases), defaultdict(list)
        for path in sorted(DATA.glob("training-*.jsonl")):
            self.files[path.stem.rpartition("-")[2]].append(path)
        for place, (style, paths) in enumerate(self.files.items()):
            for path in paths:
                ordinary = read(DATA / f"ordinary-{path.stem.split('-')[1]}.jsonl")[place :: len(self.files)]
                self.cases[style].add(read(path), ordinary)
                self.ordinary[style] += ordinary
        # The rules were written against these, or they have no setting, so they teach only `wording`.
        known = read(*sorted([*DATA.glob("development-*.jsonl"), *DATA.glob("phrases-*.jsonl")]))
        self.known = wording_cases(turn for one in known for turn in one["turns"])
        self.unseen = {style: self.wording(self.others(style)) for style in self.files}

    def others(self, style):
        return [one for one in self.files if one != style]

    def wording(self, styles):
        cases = self.known + [case for style in styles for case in self.cases[style].wording]
        return fit("wording", cases, len(LABELS))

    def fitted(self, styles, wording):
        """`setting` learns how far to trust the rules and `wording`, so it sees only turns new to both."""
        target = fit("target", [case for style in styles for case in self.cases[style].target], 2)
        cases, offsets = [], []
        for style in styles:
            for turn, signs, part, ruled, effects, earlier in self.cases[style].asked:
                scores = self.unseen[style].scores(signs)
                weighed = [one._replace(chance=chances(target.scores(one.signs))[1]) for one in earlier]
                weighed.sort(key=lambda one: -one.chance)
                seen = weighed if amending(chances(scores)) >= WORTH_A_LOOK else None
                cases.append((guessing.setting_signs(part, ruled, effects, seen), label_of(turn)))
                offsets.append(scores)
        setting = fit("setting", cases, len(LABELS), guessing.WORDING_SHARE * np.array(offsets).T)
        return {"wording": wording, "setting": setting, "target": target}


def report_folds(material, first_recalled, show_misses):
    totals = defaultdict(Score)
    for style, paths in material.files.items():
        models().update(material.fitted(material.others(style), material.unseen[style]))
        totals["ordinary"].add(score(material.ordinary[style]))
        for path in paths:
            found = score(read(path), first_recalled)
            totals[path.stem.rpartition("-")[0]].add(found)
            print(f"{path.stem}: {found.summary()}", *found.misses * show_misses, sep="\n    ")
    ordinary = totals.pop("ordinary")
    for name, total in totals.items():
        print(f"{name}: {total.summary()}")
    count = ordinary.labelled.total()
    print(
        f"ordinary: of {count} turns, {count - ordinary.right['none']} fire, {ordinary.displacing} go ahead"
    )


def write(fitted):
    lines = (
        f"{name}\t{sign}\t{' '.join(map(str, row))}\n"
        for name, model in fitted.items()
        for sign, row in model.weights.items()
    )
    Path(lexicon.__file__).with_name(WEIGHTS_FILE).write_text(HEADER + "".join(lines), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folds", action="store_true")
    parser.add_argument("--misses", action="store_true", help="print each turn and question that went wrong")
    parser.add_argument("--keep", type=Path, help="a file in which to keep the vectors between runs")
    options = parser.parse_args()
    material = Material()
    if options.folds:
        embedder = Models(options.keep)
        report_folds(material, partial(first_in_process, embedder), options.misses)
        embedder.save()
    else:
        write(material.fitted(list(material.files), material.wording(material.files)))


if __name__ == "__main__":
    main()
