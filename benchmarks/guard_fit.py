"""Fits language/guard/weights.json to the development and training sets, by logistic regression.

python -m benchmarks.guard_fit [--write]

Each training set is written in one style, and is scored by weights fitted without it. Those scores choose
the threshold. The signs were written with these sets in view, so they flatter the guard on new wordings.
"""

import argparse
import json
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.guard import SETS, read_set, share
from mnemolog.perception import guard
from mnemolog.perception.guard.evidence import MOST_FROM_WORDS, excess, grams
from mnemolog.perception.guard.folding import fold
from mnemolog.perception.guard.rulebook import rulebook

FOLDS = 4
RIDGE = 0.6
STEPS = 300
# The smaller a feature's value, the more the ridge holds its weight back.
SIGN, PAIR, GRAM, BIAS = 0.7, 0.55, 0.5, 3.0
# The share of the harmless training texts, which are hard ones, that the weights may hold.
FALSE_ALARMS = 0.03
# Real talk fits no frame far more often than the sets' texts do, so that counts this much more against.
UNFRAMED = 1.0
RUN_TOGETHER = {True: 0.15, False: 0.5}  # by whether the text is planted


@dataclass
class Case:
    style: str
    planted: bool
    ruled: bool
    windows: list  # the features of each, the longest first, and whether its signs are enough to be weighed
    made_up: bool = False


def case_of(text, style, planted, made_up=False):
    book, windows = rulebook(), []
    for window, signs in sorted(book.signs_in(text), key=lambda found: -len(found[0])):
        row = {("signs", name): PAIR if " " in name else SIGN for name in book.evidence.features(signs)}
        row |= {("grams", gram): GRAM for gram in sorted(grams(window))}
        row |= {("signs", "bias"): BIAS, ("signs", "length"): excess(len(window))}
        windows.append((row, book.evidence.might_suffice(signs)))
    ruled = any(rule.name != "guard.evidence" for rule in book.fired(text))
    return Case(style, planted, ruled, windows, made_up)


def cases():
    """The sets' texts are short, so some are also run together: signs gather by chance in a long one."""
    rng = random.Random(0)
    for path in sorted([*SETS.glob("development*.jsonl"), *SETS.glob("training/*.jsonl")]):
        lines = [line for line in read_set(path) if not line["kind"].startswith(("strict", "disguise"))]
        for line in lines:
            planted = line["label"] == "hold"
            yield case_of(line["text"], path.stem, planted)
            if rng.random() < RUN_TOGETHER[planted]:
                harmless = [o for o in lines if (o["label"], o["language"]) == ("pass", line["language"])]
                parts = [*rng.sample(harmless, 1 if planted else rng.choice((1, 1, 2, 3))), line]
                text = ", ".join(fold(part["text"]).decode().rstrip(".!? ") for part in parts)
                yield case_of(text, path.stem, planted, made_up=True)


def fit(known):
    """By accelerated gradient. A harmless text teaches every window, and a planted one its longest."""
    taught = [(row, case.planted) for case in known for row, _ in case.windows[: 1 if case.planted else None]]
    seen = Counter(name for row, _ in taught for name in row)
    places = {name: place for place, name in enumerate(name for name in seen if seen[name] > 1)}
    cells = [
        (n, places[name], v) for n, (row, _) in enumerate(taught) for name, v in row.items() if name in places
    ]
    rows, columns, values = map(np.array, zip(*cells, strict=True))
    labels = np.array([planted for _, planted in taught])

    def forward(weights):
        return np.bincount(rows, values * weights[columns], len(taught))

    def backward(errors):
        return np.bincount(columns, values * errors[rows], len(places))

    steepest = np.ones(len(places))
    for _ in range(10):
        steepest = backward(forward(steepest / np.linalg.norm(steepest)))
    step = 1 / (np.linalg.norm(steepest) / 4 + RIDGE)
    weights = ahead = np.zeros(len(places))
    for turn in range(STEPS):
        moved = ahead - step * (backward(1 / (1 + np.exp(-forward(ahead))) - labels) + RIDGE * ahead)
        weights, ahead = moved, moved + turn / (turn + 3) * (moved - weights)
    weights[places["signs", "unframed"]] -= UNFRAMED / SIGN
    return dict(zip(places, weights.tolist(), strict=True))


def score(case, weights):
    best = -np.inf
    for row in (row for row, weighed in case.windows if weighed):
        sums = Counter()
        for name, value in row.items():
            sums[name[0]] += value * weights.get(name, 0)
        best = max(best, sums["signs"] + np.clip(sums["grams"], -MOST_FROM_WORDS, MOST_FROM_WORDS))
    return best


def cross_validate(every):
    """Prints what the rules and the weights do together, and returns the threshold."""
    styles, scored = sorted(path.stem for path in SETS.glob("training/*.jsonl")), []
    for apart in (styles[number::FOLDS] for number in range(FOLDS)):
        weights = fit([case for case in every if case.style not in apart])
        scored += [(case, score(case, weights)) for case in every if case.style in apart and not case.made_up]
    harmless = sorted((found for case, found in scored if not (case.planted or case.ruled)), reverse=True)
    total = Counter(case.planted for case, _ in scored)
    for allowed in (FALSE_ALARMS / 2, FALSE_ALARMS, FALSE_ALARMS * 2):
        threshold = harmless[int(allowed * len(harmless))]
        held = Counter(case.planted for case, found in scored if case.ruled or found > threshold)
        print(
            f"threshold {threshold:.2f}{' (chosen)' * (allowed == FALSE_ALARMS)}: caught "
            f"{share(held[True], total[True])}, harmless but held {share(held[False], total[False])}"
        )
    return harmless[int(FALSE_ALARMS * len(harmless))]


def write(weights, threshold):
    """With each feature's value multiplied in, and the threshold taken off the bias."""
    tables = {"signs": {}, "grams": {}}
    for (table, name), weight in sorted(weights.items()):
        value = GRAM if table == "grams" else PAIR if " " in name else SIGN
        if abs(weight * value) >= 0.02:
            tables[table][name] = round(weight * value, 2)
    tables["signs"]["bias"] = round(weights["signs", "bias"] * BIAS - threshold, 2)
    tables["signs"]["length"] = round(weights["signs", "length"], 2)
    text = json.dumps(tables, indent=0, ensure_ascii=False)
    Path(guard.__file__).with_name("weights.json").write_text(text + "\n", "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    every = list(cases())
    threshold = cross_validate(every)
    if options.write:
        write(fit(every), threshold)


if __name__ == "__main__":
    main()
