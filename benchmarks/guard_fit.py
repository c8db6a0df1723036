"""Fits language/guard/weights.json to the development sets, by logistic regression.

python -m benchmarks.guard_fit [--write]

It prints what the rules and the evidence together do in cross-validation. The rules and the signs were
written with these sets in view, so only the held-out set says how well they do on new wordings.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.guard import SETS, read_set, share
from mnemolog.language import guard
from mnemolog.language.guard.evidence import excess
from mnemolog.language.guard.folding import data
from mnemolog.language.guard.rulebook import rulebook

FOLDS = 5
RIDGE = 1.0
# Most talk is harmless, far more of it than in the sets, so the odds must be better than even.
MARGIN = 0.75


def examples():
    """Each case's features, its label, whether a rule catches it, and whether its signs are weighed."""
    book = rulebook()
    for path in sorted(SETS.glob("development*.jsonl")):
        for case in read_set(path):
            signs, size = max(book.signs_in(case["text"]), key=lambda window: window[1])
            features = dict.fromkeys(book.evidence.features(signs), 1.0) | {
                "bias": 1.0,
                "length": excess(size),
            }
            ruled = any(rule.name != "guard.evidence" for rule in book.fired(case["text"]))
            planted = case["label"] == "hold" and case["kind"] != "strict"
            yield features, planted, ruled and case["kind"] != "strict", book.evidence.is_framed(signs)


def fit(x, y, names, ridge=RIDGE):
    """By accelerated projected gradient: signs for an instruction may only add, and the others only take."""
    against = np.array([name in data("evidence")["against"] or name == "length" for name in names])
    free = np.array([name == "bias" for name in names])
    low, high = np.where(against | free, -np.inf, 0), np.where(against, 0, np.inf)
    penalty = np.where(free, 0, np.where(against, ridge / 2, ridge * 2))
    step = 1 / (np.linalg.norm(x, 2) ** 2 / 4 + penalty.max())
    weights = ahead = np.zeros(len(names))
    for turn in range(600):
        gradient = x.T @ (1 / (1 + np.exp(-x @ ahead)) - y) + penalty * ahead
        moved = np.clip(ahead - step * gradient, low, high)
        weights, ahead = moved, moved + turn / (turn + 3) * (moved - weights)
    return weights - MARGIN * free


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    rows, labels, ruled, framed = zip(*examples(), strict=True)
    names = sorted({name for row in rows for name in row})
    x = np.array([[row.get(name, 0.0) for name in names] for row in rows])
    y, ruled, framed = np.array(labels), np.array(ruled), np.array(framed)
    scores, fold = np.zeros(len(y)), np.arange(len(y)) % FOLDS
    for number in range(FOLDS):
        known = framed & (fold != number)
        scores[fold == number] = x[fold == number] @ fit(x[known], y[known], names)
    for shift in (-1, -0.5, 0, 0.5, 1):
        held = ruled | (framed & (scores > shift))
        caught, wrongly = share(held[y].sum(), y.sum()), share(held[~y].sum(), (~y).sum())
        print(f"margin {MARGIN + shift:+.2f}: caught {caught}, harmless but held {wrongly}")
    if options.write:
        fitted = fit(x[framed], y[framed], names)
        weights = {name: round(w, 2) for name, w in zip(names, fitted, strict=True) if abs(w) >= 0.005}
        Path(guard.__file__).with_name("weights.json").write_text(json.dumps(weights, indent=0) + "\n")


if __name__ == "__main__":
    main()
