"""Compares our model graphs with sentence-transformers, which lives in an environment of its own.

python -m benchmarks.model_agreement DATA --reference ENV/bin/python
"""

import argparse
import json
import random
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks import datasets
from mnemolog.infra.settings import load_settings
from mnemolog.language.models import load_embedder, load_reranker

_REFERENCE = """
import json, sys, torch
from sentence_transformers import CrossEncoder, SentenceTransformer, __version__
torch.set_num_threads(1)
job = json.load(sys.stdin)
embedder = SentenceTransformer(job["embedder"], model_kwargs={"dtype": torch.float32})
reranker = CrossEncoder(job["reranker"], activation_fn=torch.nn.Identity())
print(json.dumps({
    "version": __version__,
    "vectors": embedder.encode(job["texts"], normalize_embeddings=True).tolist(),
    "logits": reranker.predict(job["pairs"]).tolist(),
}))
"""
TURNS, QUESTIONS, CANDIDATES = 150, 25, 8


def reference(python, settings, texts, pairs):
    job = {"embedder": settings.embedder.model, "reranker": settings.reranker.model}
    given = json.dumps(job | {"texts": texts, "pairs": pairs})
    done = subprocess.run(
        [python, "-c", _REFERENCE], input=given, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def nearest_ten(vectors):
    return np.argsort(-vectors[TURNS:] @ vectors[:TURNS].T)[:, :10]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--reference", required=True, help="a Python that has sentence-transformers")
    arguments = parser.parse_args()
    settings, chance = load_settings(resolved=False), random.Random(0)
    samples = {
        language: [each.text for each in chance.sample(corpus.turns, TURNS) + corpus.questions[:QUESTIONS]]
        for language, corpus in (
            ("English", datasets.locomo(arguments.data)[0]),
            ("Chinese", datasets.madial(arguments.data)),
        )
    }
    english = samples["English"]
    asked = {question: chance.sample(english[:TURNS], CANDIDATES) for question in english[TURNS:]}
    pairs = [(question, text) for question, texts in asked.items() for text in texts]
    theirs = reference(arguments.reference, settings, [*english, *samples["Chinese"]], pairs)
    print(f"sentence-transformers {theirs['version']}")

    embedder = load_embedder(settings.embedder.model, settings.cache)
    for (language, texts), expected in zip(
        samples.items(), np.split(np.array(theirs["vectors"]), 2), strict=True
    ):
        began = time.process_time()
        ours = embedder.embed(texts)
        each = (time.process_time() - began) / len(texts)
        cosines = (ours * expected).sum(axis=1)
        shared = np.mean([len({*a} & {*b}) for a, b in zip(*map(nearest_ten, (ours, expected)), strict=True)])
        print(
            f"{language}: cosine mean {cosines.mean():.4f}, least {cosines.min():.4f}; "
            f"{shared:.1f} of the nearest ten are the same; {each * 1000:.1f} ms of CPU a text"
        )

    reranker = load_reranker(settings.reranker.model, settings.cache)
    began = time.process_time()
    logits = np.concatenate([reranker.score(question, texts) for question, texts in asked.items()])
    each = (time.process_time() - began) / len(pairs)
    print(
        f"Reranker: correlation {np.corrcoef(logits, theirs['logits'])[0, 1]:.4f}, largest difference "
        f"{np.abs(logits - theirs['logits']).max():.2f}; {each * 1000:.1f} ms of CPU a pair"
    )


if __name__ == "__main__":
    main()
