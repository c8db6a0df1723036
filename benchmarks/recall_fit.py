"""Fits the ranking's constants on all the sets at once, and judges the fit by leaving each set out in turn.

    python -m benchmarks.recall_fit DATA [--keep FILE]

It runs the real rules, reader and ranking in one process, with no stack. It prints the constants for
recall/ranking/weights.py, and then measures those that are there now.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import datasets, recall_profiles
from benchmarks.recall_offline import Models, Store
from mnemolog.recall.ranking import weights
from mnemolog.recall.ranking.calibration import answer_gap
from mnemolog.recall.ranking.results import evidence_among

# How much each set counts in the fit. A set with more questions says more.
SHARES = {"LoCoMo": 2.0, "REALTALK": 1.2, "BEAM": 0.7, "LifeBench": 0.5, "MADial": 0.4, "Small users": 0.3}
RIDGE = 0.004
# Evidence with less than this chance stops pulling at the weights: no weights would find it.
HOPELESS = 0.002
FITTED_ROWS = 150  # of each question: the best by the present weights


class Cases(NamedTuple):
    """A set's questions, each with its best rows."""

    signals: np.ndarray  # question, row, signal
    offset: np.ndarray  # the parts of a score that are not fitted
    evidence: np.ndarray  # the share of the question's evidence that the row is


def cases_of(stores):
    asked = [(store, question) for store in stores for question in store.corpus.questions]
    shape, fitted = (len(asked), FITTED_ROWS), np.array(list(weights.FEATURES.values()), np.float32)
    cases = Cases(np.zeros((*shape, len(fitted)), np.float32), np.full(shape, -1e4), np.zeros(shape))
    for at, (store, question) in enumerate(asked):
        ranking = store.rank(question.text, question.time)
        # A fact is shown as its turn, so an event has one row.
        places = ranking.order(FITTED_ROWS)
        places = places[np.sort(np.unique(ranking.rows["event"][places], return_index=True)[1])]
        signals = np.array([ranking.features[name][places] for name in weights.FEATURES]).T
        found = [store.records[row].event_id in question.evidence for row in ranking.rows.table_row[places]]
        cases.signals[at, : len(places)] = signals
        cases.offset[at, : len(places)] = ranking.total[places] - signals @ fitted
        cases.evidence[at, : len(places)] = np.array(found) / len(question.evidence)
    return cases


def fit(sets):
    """Newton's method on a softmax over each question's rows."""
    fitted = np.zeros(len(weights.FEATURES))
    for step in range(10):
        slope, curve = RIDGE * fitted, RIDGE * np.eye(len(fitted))
        for name, (signals, offset, evidence) in sets.items():
            scores = signals @ fitted + offset
            chance = np.exp(scores - scores.max(axis=1, keepdims=True))
            chance /= chance.sum(axis=1, keepdims=True)
            pull = evidence * (chance / (chance + HOPELESS) if step >= 4 else 1)
            total, share = pull.sum(axis=1, keepdims=True), SHARES[name] / len(scores)
            rows, means = signals.reshape(-1, len(fitted)), np.einsum("qrs,qr->qs", signals, chance)
            slope += share * (chance * total - pull).ravel() @ rows
            curve += share * ((rows.T * (chance * total).ravel()) @ rows - (means * total).T @ means)
        fitted -= np.linalg.solve(curve, slope) * (0.5 if step < 3 else 1)
    return dict(zip(weights.FEATURES, fitted.round(1).tolist(), strict=True))


def measure(stores, fitted=weights.FEATURES, top_k=10):
    """For each question: its category, and the share of its evidence in the results and in the context."""
    for store in stores:
        for question in store.corpus.questions:
            ranking = store.rank(question.text, question.time, top_k, fitted)
            results = store.results(ranking)
            given = evidence_among(results, ranking, searched_all=True)[0]
            yield (
                question.category,
                *(question.found(hit.record.event_id for hit in hits) for hits in (results, given)),
            )


def report(label, name, stores, fitted=weights.FEATURES):
    top_k = 1 if name == "Small users" else 10
    categories, found, given = map(np.array, zip(*measure(stores, fitted, top_k), strict=True))
    lists = (
        f", multi-hop {100 * found[categories == 'multi-hop'].mean():.1f}"
        if "multi-hop" in categories
        else ""
    )
    print(
        f"{label}, {name}: recall@{top_k} {100 * found.mean():.1f}{lists};",
        f"in the context {100 * given.mean():.1f}",
        flush=True,
    )


def answerable_and_not(stores, with_vectors=True):
    """Rankings for some of each store's own questions, and for unrelated ones."""
    for store in stores:
        asked = [one for one in store.corpus.questions if "\n" not in one.text]
        own = [(one.text, True) for one in asked[:: len(asked) // 40 + 1]]
        for text, label in own and own + [(text, False) for text in recall_profiles.unrelated()]:
            yield store.rank(text, with_vectors=with_vectors), label


def fit_answerability(stores, with_vectors):
    """Logistic regression, in which both labels count the same, however many there are of each."""
    found = [
        (*ranking.signs_of_an_answer, label) for ranking, label in answerable_and_not(stores, with_vectors)
    ]
    lead, coverage, size, labels = map(np.array, zip(*found, strict=True))
    signs = np.column_stack(
        [np.ones(len(labels)), *((lead, coverage, size) if with_vectors else [np.sqrt(coverage)])]
    )
    share, fitted = np.where(labels, 1 / labels.sum(), 1 / (~labels).sum()), np.zeros(signs.shape[1])
    for _ in range(25):
        chance = 1 / (1 + np.exp(-signs @ fitted))
        curve = (signs.T * share * chance * (1 - chance)) @ signs + 1e-5 * np.eye(len(fitted))
        fitted -= np.linalg.solve(curve, signs.T @ (share * (chance - labels)) + 1e-5 * fitted)
    return tuple(fitted.round(1).tolist())


def report_thresholds(name, stores):
    if found := [(ranking.answerability, label) for ranking, label in answerable_and_not(stores)]:
        scores, labels = map(np.array, zip(*found, strict=True))
        for limit in (weights.NO_ANSWER, 0.3, 0.5):
            answered, empty = (scores[labels] >= limit).mean(), (scores[~labels] < limit).mean()
            print(f"{name}, threshold {limit}: answered {answered:.0%}, unrelated ones empty {empty:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="a file in which to keep the models' outputs between runs")
    options = parser.parse_args()
    models, corpora = Models(options.keep), datasets.recall_sets(options.data)
    corpora["Small users"] = recall_profiles.profiles()
    stores = {name: [Store(corpus, models) for corpus in corpora[name]] for name in SHARES}
    cases = {name: cases_of(each) for name, each in stores.items()}
    for name in stores:
        report("Left out", name, stores[name], fit({other: cases[other] for other in cases if other != name}))

    every = [store for each in stores.values() for store in each]
    print(f"FEATURES = {fit(cases)}")
    print(f"ANSWERABLE = {fit_answerability(every, True)}")
    print(f"ANSWERABLE_BY_KEYWORDS = {fit_answerability(every, False)}")
    print(
        "DEFAULT_GAPS =", {language: round(answer_gap(models, language)[0], 3) for language in ("en", "zh")}
    )
    for name, each in stores.items():
        report("As shipped", name, each)
        report_thresholds(name, each)


if __name__ == "__main__":
    main()
