"""Fits the ranking's weights, and reports on conversations that each fit did not see.

    python -m benchmarks.recall_fit DATA [--write]

Each LoCoMo conversation is scored by weights fitted on the others. MADial and LongMemEval are never fitted on.
`--write` replaces recall/weights.json with a fit on the first three conversations only, so that the others
stay held out for `benchmarks.recall`.
"""

import argparse
import pickle
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib.resources import files
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import datasets, recall_profiles
from mnemolog.infra.settings import Settings
from mnemolog.language.indexing import embedding_text, packed_terms
from mnemolog.language.models import load_embedder
from mnemolog.language.time_phrases import find_period
from mnemolog.recall import table
from mnemolog.recall.cues import read_cues
from mnemolog.recall.ranking import NEAREST, Draft, Ranking, Vectors, best
from mnemolog.recall.view import Part, view_of
from mnemolog.recall.weights import fitted
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject

FITTED_CONVERSATIONS = 3
NOW = datetime(2030, 1, 1, tzinfo=UTC)
SUBJECT = Subject("0" * 32, "fit", "fit", bytes(32))
RIDGE = 2.0
# Evidence with less than this chance stops pulling at the weights: no weights would find it.
HOPELESS = 0.003


class Store:
    """A corpus as recall sees it, with every turn kept as it was said."""

    def __init__(self, corpus, embed):
        self.corpus, self.embed = corpus, embed
        records = [_record(number, turn) for number, turn in enumerate(corpus.turns)]
        self.table = table.EMPTY.changed(SUBJECT, [(one, 1, packed_terms(SUBJECT, one)) for one in records])
        self.records = [records[number] for number in self.table.rows["number"]]
        self.matrix = embed([embedding_text(record) for record in self.records])

    def rank(self, query, weights, with_vectors=True):
        cues, everything = read_cues(query, NOW), np.ones(len(self.records), bool)
        draft = Draft(view_of([Part(SUBJECT, self.table, everything, everything)], cues), cues, NOW, weights)
        [vector] = self.embed([cues.text])
        pool = draft.pool(best(self.matrix @ vector, everything, NEAREST), 0)
        return Ranking(draft, Vectors(vector, pool, self.matrix[pool]) if with_vectors else None)

    def cases(self, weights):
        for question in self.corpus.questions:
            wanted = np.array([record.event_id in question.evidence for record in self.records])
            yield Case(self, question, self.rank(question.text, weights), wanted)


@dataclass
class Case:
    store: Store
    question: datasets.Question
    ranking: Ranking
    wanted: np.ndarray

    @cached_property
    def features(self):
        return self.ranking.draft.lexical.features | self.ranking.dense

    @cached_property
    def matrix(self):
        return np.array(list(self.features.values())).T

    def found(self, weights, count):
        return self.wanted[np.argsort(-(self.matrix @ weights))[:count]].sum() / len(self.question.evidence)


def fit(cases):
    """Newton's method on a softmax over each question's turns."""
    matrix = np.concatenate([case.matrix for case in cases]).astype(float)
    wanted = np.concatenate([case.wanted / case.wanted.sum() for case in cases])
    sizes = [len(case.wanted) for case in cases]
    starts, owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(cases)), sizes)
    weights = np.zeros(matrix.shape[1])
    for step in range(30):
        scores = matrix @ weights
        chance = np.exp(scores - np.maximum.reduceat(scores, starts)[owner])
        chance /= np.add.reduceat(chance, starts)[owner]
        pull = wanted * (chance / (chance + HOPELESS) if step >= 12 else 1)
        slope = matrix.T @ (chance * np.add.reduceat(pull, starts)[owner] - pull) + RIDGE * weights
        spread = matrix * chance[:, None]
        means = np.add.reduceat(spread, starts)
        curve = spread.T @ matrix - means.T @ means + RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(curve, slope) * (0.2 if step < 8 else 1)
    return weights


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


def answer_signs(stores, weights, with_vectors):
    """The cosine, coverage and label of a few questions of each store, and of the unrelated queries."""
    for store in stores:
        asked = store.corpus.questions
        queries = [(one.text, True) for one in asked[:: len(asked) // 20 + 1]]
        for query, label in queries + [(text, False) for text in recall_profiles.unrelated()]:
            ranking = store.rank(query, weights, with_vectors)
            places = best(ranking.total, ranking.view.eligible, 3)
            yield *ranking.signs_of_an_answer(places), label, ranking.answerability(places)


def cached_embedder(path):
    settings = Settings()
    embedder = load_embedder(settings.embedder.model, settings.cache, threads=2)
    known = pickle.loads(path.read_bytes()) if path and path.exists() else {}

    def embed(texts):
        if missing := [text for text in texts if text not in known]:
            known.update(zip(missing, embedder.embed(missing), strict=True))
        return np.array([known[text] for text in texts])

    return embed, lambda: path and path.write_bytes(pickle.dumps(known))


def _record(number, turn):
    fields = {"text": turn.text, "session_id": turn.session_id, "speaker": turn.speaker, "time": turn.time}
    fields |= {"time_anchor": find_period(turn.text, turn.time), "created_at": NOW, "updated_at": NOW}
    return Record(id=f"{number:032x}", number=number, version=1, agent_id="fit", event_id=turn.id, **fields)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--vectors", type=Path, help="a file in which to keep the vectors between runs")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    embed, save = cached_embedder(options.vectors)
    talks = [Store(corpus, embed) for corpus in datasets.locomo(options.data)]
    profiles = [Store(corpus, embed) for corpus in recall_profiles.profiles()]
    madial = Store(datasets.madial(options.data), embed)
    by_talk = [list(store.cases(fitted())) for store in talks]
    small = [case for store in profiles for case in store.cases(fitted())]

    held_out = []
    for cases in by_talk:
        others = fit(small + [case for other in by_talk if other is not cases for case in other])
        held_out += [case.found(others, 10) for case in cases]
    print(f"LoCoMo recall@10, each conversation held out in turn: {100 * np.mean(held_out):.1f}")

    final = fit(small + [case for cases in by_talk[:FITTED_CONVERSATIONS] for case in cases])
    for name, cases, count in (
        ("LoCoMo, the conversations left out of the final fit", sum(by_talk[FITTED_CONVERSATIONS:], []), 10),  # noqa: RUF017
        ("MADial", list(madial.cases(fitted())), 10),
        ("Small profiles (fitted on)", small, 1),
    ):
        print(f"{name}: recall@{count} {100 * np.mean([case.found(final, count) for case in cases]):.1f}")

    named = dict(zip(small[0].features, final.round(2).tolist(), strict=True))
    weights = msgspec.structs.replace(fitted(), features=named)
    stores = talks[:FITTED_CONVERSATIONS] + profiles
    cosine, coverage, labels, _ = zip(*answer_signs(stores, weights, True), strict=True)
    answerable = fit_logistic(np.column_stack([cosine, coverage]), labels)
    _, coverage, labels, _ = zip(*answer_signs(stores, weights, False), strict=True)
    by_keywords = fit_logistic(np.sqrt(coverage), labels)
    weights = msgspec.structs.replace(weights, answerable=answerable, answerable_by_keywords=by_keywords)
    for name, stores in (("Held out", [*talks[FITTED_CONVERSATIONS:], madial]), ("Profiles", profiles)):
        *_, labels, chances = map(np.array, zip(*answer_signs(stores, weights, True), strict=True))
        for threshold in (0.2, 0.3, 0.5):
            answered, emptied = (chances[labels] >= threshold).mean(), (chances[~labels] < threshold).mean()
            print(
                f"{name}, threshold {threshold}: {answered:.0%} of questions answered, {emptied:.0%} of unrelated empty"
            )
    save()
    encoded = msgspec.json.format(msgspec.json.encode(weights)).decode() + "\n"
    if options.write:
        Path(str(files("mnemolog.recall") / "weights.json")).write_text(encoded)
    else:
        print(encoded)


if __name__ == "__main__":
    main()
