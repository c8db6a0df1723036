"""Fits the ranking's weights, and reports on conversations that each fit did not see.

    python -m benchmarks.recall_fit DATA [--keep FILE] [--write]

It runs the real rules and ranking in one process, with no stack. Each LoCoMo conversation is scored by
weights fitted on the others. MADial and LongMemEval are never fitted on. `--write` replaces
recall/weights.json with a fit on the first three conversations, so the others stay held out.
"""

import argparse
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from benchmarks import datasets, recall_profiles
from benchmarks.datasets import FITTED_CONVERSATIONS
from benchmarks.recall_offline import Models, Store
from mnemolog.recall.optional_models import RERANKED, passage, rescored
from mnemolog.recall.ranking.scores import best
from mnemolog.recall.ranking.weights import fitted, unrelated_cosine

RIDGE = 2.0
# Evidence with less than this chance stops pulling at the weights: no weights would find it.
HOPELESS = 0.003
FITTED_ROWS = 150  # of each question: the best by the present weights, and its evidence


@dataclass
class Case:
    """One question's rows."""

    names: list[str]
    matrix: np.ndarray
    offset: np.ndarray  # the parts of a score that are not fitted
    evidence: np.ndarray  # 0, or which piece of evidence the row is. A turn and its facts are one piece.


def first_stage(store, weights):
    for question in store.corpus.questions:
        ranking = store.rank(question.text, weights)
        features = ranking.first.lexical.features | ranking.dense
        evidence = _evidence(store, question)
        kept = np.union1d(best(ranking.total, ranking.eligible, FITTED_ROWS), np.flatnonzero(evidence))
        offset = sum(values for name, values in ranking.parts.items() if name not in features)
        yield Case(list(features), np.array(list(features.values())).T[kept], offset[kept], evidence[kept])


def second_stage(store, weights):
    """The reranker's logit, and a correction to each first-stage weight, since the logit repeats some."""
    for question in store.corpus.questions:
        ranking = store.rank(question.text, weights)
        hits = store.hits(ranking, RERANKED)
        places = np.array([hit.place for hit in hits])
        features = ranking.with_logits(places, _logits(store, question, hits))
        matrix = np.array(list(features.values())).T
        yield Case(list(features), matrix, ranking.total[places], _evidence(store, question)[places])


def _evidence(store, question):
    return sum((store.events == id) * piece for piece, id in enumerate(sorted(question.evidence), 1))


def _logits(store, question, hits):
    return store.models.rerank(question.text, [passage(hit.record) for hit in hits])


def fit(cases):
    """Newton's method on a softmax over each question's rows."""
    cases = [case for case in cases if case.evidence.any()]
    matrix, offset, evidence = (
        np.concatenate([getattr(case, name) for case in cases]) for name in ("matrix", "offset", "evidence")
    )
    sizes = [len(case.offset) for case in cases]
    starts, owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(cases)), sizes)
    _, piece = np.unique(owner * 1_000 + evidence, return_inverse=True)
    share = (evidence > 0) / np.array([len(set(case.evidence) - {0}) for case in cases])[owner]
    matrix, weights = matrix.astype(float), np.zeros(matrix.shape[1])
    for step in range(30):
        scores = matrix @ weights + offset
        chance = np.exp(scores - np.maximum.reduceat(scores, starts)[owner])
        chance /= np.add.reduceat(chance, starts)[owner]
        pull = share * chance / (np.bincount(piece, chance)[piece] + HOPELESS * (step >= 12))
        slope = matrix.T @ (chance * np.add.reduceat(pull, starts)[owner] - pull) + RIDGE * weights
        spread = matrix * chance[:, None]
        means = np.add.reduceat(spread, starts)
        curve = spread.T @ matrix - means.T @ means + RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(curve, slope) * (0.2 if step < 8 else 1)
    return dict(zip(cases[0].names, weights.round(2).tolist(), strict=True))


def found(stores, weights, top_k=10, rerank=False):
    """The share of each question's evidence among its results."""
    shares = []
    for store in stores:
        for question in store.corpus.questions:
            ranking, hits = store.rank(question.text, weights), None
            if rerank:
                hits = store.hits(ranking, RERANKED)
                hits = rescored(hits, ranking, _logits(store, question, hits))
            results = store.results(ranking, top_k, hits)
            shares.append(len(question.evidence.intersection(results)) / len(question.evidence))
    return shares


def newer_above(store, weights):
    for question in store.corpus.questions:
        results = store.results(store.rank(question.text, weights), 10)
        yield (
            next((id for id in results if id in question.evidence | question.older), "") in question.evidence
        )


def fit_logistic(signs, labels):
    """Both labels count the same, however many there are of each."""
    signs, labels = np.column_stack([np.ones(len(signs)), signs]), np.array(labels)
    share = np.where(labels, 1 / labels.sum(), 1 / (~labels).sum())
    weights = np.zeros(signs.shape[1])
    for _ in range(25):
        chance = 1 / (1 + np.exp(-signs @ weights))
        curve = (signs.T * share * chance * (1 - chance)) @ signs + 1e-5 * np.eye(len(weights))
        weights -= np.linalg.solve(curve, signs.T @ (share * (chance - labels)) + 1e-5 * weights)
    return weights.round(2).tolist()


def answer_signs(stores, weights, with_vectors=True):
    """The cosines, coverages, labels and scores of a few questions of each store, and of unrelated ones."""
    signs = []
    for store in stores:
        asked = store.corpus.questions
        queries = [(one.text, True) for one in asked[:: len(asked) // 20 + 1]]
        for query, label in queries + [(text, False) for text in recall_profiles.unrelated()]:
            ranking = store.rank(query, weights, with_vectors)
            places = best(ranking.total, ranking.eligible, 3)
            signs.append((*ranking.signs_of_an_answer(places), label, ranking.answerability(places)))
    return map(np.array, zip(*signs, strict=True))


def fit_threshold(stores, weights):
    cosine, coverage, labels, _ = answer_signs(stores, weights)
    weights = replace(weights, answerable=fit_logistic(np.column_stack([cosine, coverage]), labels))
    _, coverage, labels, _ = answer_signs(stores, weights, with_vectors=False)
    return replace(weights, answerable_by_keywords=fit_logistic(np.sqrt(coverage), labels))


def report(name, shares):
    print(f"{name}: {100 * np.mean(shares):.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="a file in which to keep the models' outputs between runs")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    models, weights = Models(options.keep), fitted()
    talks = [Store(corpus, models) for corpus in datasets.locomo(options.data)]
    profiles = [Store(corpus, models) for corpus in recall_profiles.profiles()]
    madial = Store(datasets.madial(options.data), models)
    seen, unseen = talks[:FITTED_CONVERSATIONS], talks[FITTED_CONVERSATIONS:]

    cases = {store: list(first_stage(store, weights)) for store in talks + profiles}
    in_turn = []
    for store in talks:
        features = fit([case for other in cases if other is not store for case in cases[other]])
        in_turn += found([store], replace(weights, features=features))
    report("LoCoMo recall@10, each conversation held out in turn", in_turn)

    weights = replace(weights, features=fit([case for store in seen + profiles for case in cases[store]]))
    report("LoCoMo recall@10, held out", found(unseen, weights))
    report("MADial recall@10", found([madial], weights))
    report("LongMemEval", list(newer_above(Store(datasets.longmemeval(options.data), models), weights)))
    report("Short updates", list(newer_above(Store(recall_profiles.updates(), models), weights)))
    report("Small profiles (fitted on), recall@1", found(profiles, weights, 1))
    models.save()

    english = [store for store in profiles if store.corpus.turns[0].text.isascii()]
    weights = replace(
        weights, reranked=fit([c for one in seen + english for c in second_stage(one, weights)])
    )
    report(
        "English profiles (fitted on) with the reranker, recall@1", found(english, weights, 1, rerank=True)
    )
    report("LoCoMo recall@10 with the reranker, fitted on", found(seen, weights, rerank=True))
    report("LoCoMo recall@10 with the reranker, held out", found(unseen, weights, rerank=True))

    weights = fit_threshold(seen + profiles, weights)
    weights = replace(
        weights, embedder=models.settings.embedder.model, unrelated_cosine=unrelated_cosine(models)
    )
    for name, stores in (("Held out", [*unseen, madial]), ("Profiles", profiles)):
        *_, labels, scores = answer_signs(stores, weights)
        for threshold in (0.3, 0.5):
            report(f"{name}, threshold {threshold}, questions answered", scores[labels] >= threshold)
            report(f"{name}, threshold {threshold}, unrelated ones empty", scores[~labels] < threshold)
    models.save()
    encoded = msgspec.json.format(msgspec.json.encode(weights)).decode() + "\n"
    if options.write:
        Path(str(files("mnemolog.recall.ranking") / "weights.json")).write_text(encoded)
    else:
        print(encoded)


if __name__ == "__main__":
    main()
