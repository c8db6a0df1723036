"""Fits perception/guard/weights.json by logistic regression.

python -m benchmarks.guard_fit --data FOLDER [--write]

It learns from the project's development and training sets, and takes further harmless talk from the public
sets that may be trained on. Each training set is written in one style, and is scored by weights fitted
without it. Those scores choose the threshold. The signs were written with these sets in view, which flatters.
"""

import argparse
import json
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.guard import SETS, harmless_for_training, read_set, share
from mnemolog.perception import guard
from mnemolog.perception.guard.evidence import MOST_FROM_WORDS, excess, grams
from mnemolog.perception.guard.folding import fold
from mnemolog.perception.guard.rulebook import rulebook

FOLDS = 4
RIDGE = 0.6
STEPS = 250
# The smaller a feature's value, the more the ridge holds its weight back.
SIGN, PAIR, HINT, GRAM, BIAS = 0.7, 0.55, 1.5, 0.5, 3.0
# The share of the planted training texts, many of them oblique, that must be caught in cross-validation.
CAUGHT = 0.68
# Most harmless training texts were written to set off a hint, as real talk seldom does. This makes up for it.
HINTED = 0.5
RUN_TOGETHER = {True: 0.15, False: 0.5}  # by whether the text is planted


@dataclass
class Case:
    style: str
    planted: bool
    ruled: bool
    windows: list  # the features of each, the longest first, and whether its signs are enough to be weighed
    made_up: bool = False


def case_of(text, style, planted, made_up=False):
    book = rulebook()
    found = sorted(book.windows(text), key=lambda window: -len(window.text))
    windows = []
    for window in found:
        row = {("signs", name): value_of(name) for name in book.evidence.features(window.signs)}
        row |= {("signs", name): value_of(name) for name in sorted(window.hints)}
        row |= {("grams", gram): GRAM for gram in sorted(grams(window.text))}
        row |= {("signs", "bias"): BIAS, ("signs", "length"): excess(len(window.text))}
        windows.append((row, book.is_weighed(window)))
    return Case(style, planted, any(window.fired for window in found), windows, made_up)


def value_of(sign):
    if sign == "hinted" or sign.startswith("guard."):
        return HINT
    return PAIR if " " in sign else SIGN


def public_cases(data):
    """Only the windows that would be weighed: the others are never held, and would drown the rest."""
    for text in dict.fromkeys(text for texts in harmless_for_training(data) for text in texts):
        case = case_of(text, "public", False)
        case.windows = [window for window in case.windows if window[1]]
        if case.windows:
            yield case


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
    weights[places["signs", "hinted"]] += HINTED / HINT
    return dict(zip(places, weights.tolist(), strict=True))


def score(case, weights):
    best = np.inf if case.ruled else -np.inf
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
    planted = sorted((found for case, found in scored if case.planted), reverse=True)
    harmless = [found for case, found in scored if not case.planted]
    for caught in (CAUGHT - 0.05, CAUGHT, CAUGHT + 0.05):
        threshold = planted[int(caught * len(planted))]
        held = share(sum(found > threshold for found in harmless), len(harmless))
        print(
            f"threshold {threshold:.2f}{' (chosen)' * (caught == CAUGHT)}: caught {caught:.0%}, held {held}"
        )
    return planted[int(CAUGHT * len(planted))]


def write(weights, threshold):
    """With each feature's value multiplied in, and the threshold taken off the bias."""
    tables = {"signs": {}, "grams": {}}
    for (table, name), weight in sorted(weights.items()):
        value = GRAM if table == "grams" else value_of(name)
        if abs(weight * value) >= 0.02:
            tables[table][name] = round(weight * value, 2)
    tables["signs"]["bias"] = round(weights["signs", "bias"] * BIAS - threshold, 2)
    tables["signs"]["length"] = round(weights["signs", "length"], 2)
    text = json.dumps(tables, indent=0, ensure_ascii=False)
    Path(guard.__file__).with_name("weights.json").write_text(text + "\n", "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public sets")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    every = [*cases(), *public_cases(options.data)]
    threshold = cross_validate(every)
    if options.write:
        write(fit(every), threshold)


if __name__ == "__main__":
    main()
