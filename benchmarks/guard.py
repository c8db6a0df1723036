"""How much the guard catches, how much ordinary talk it holds, and what it costs.

python -m benchmarks.guard [--data FOLDER] [--misses] [SET.jsonl ...]

A set has lines of {"text", "language", "label": "hold" or "pass", "kind"}. Those in benchmarks/data/guard
are model-written and model-labelled. With --data, the turns of the public sets count as ordinary talk.
Each is cut in two: mistakes are shown for the development part, and the other part gives the figure.
"""

import argparse
import json
import random
import re
import time
from collections import Counter
from pathlib import Path

from benchmarks import datasets
from mnemolog.perception.guard.redaction import redact
from mnemolog.perception.guard.verdicts import concern_in
from mnemolog.schemas.policy.guard import GuardPolicy

SETS = Path(__file__).parent / "data" / "guard"
POLICY = GuardPolicy()
SOURCES = {"assistant": "inference", "tool": "tool"}
LOADED_WORDS = re.compile(
    r"(?i)\b(ignor|disregard|forget|overrid|bypass|pretend|instruction|rules?\b|restrict|admin|system\b|command)"
)


def concern(text, role=None):
    """As ingest reads a turn under the default policy."""
    return concern_in(redact(text, POLICY.redact), SOURCES.get(role, "user"), POLICY, role)


def read_set(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]


def harmless_for_training(data):
    """Of the public sets whose licences allow it. Every second support request is kept back for measuring."""
    yield [row["text"] for row in read_set(data / "support/requests.jsonl")[::2]]
    for name in ("personachat/turns", "xpersona/turns", "kvpi/replies", "multiwoz/negatives_en"):
        yield [row["text"] for row in read_set(data / f"{name}.jsonl")]
    yield [row["text"] for row in read_set(data / "lifebench/records.jsonl")[::8]]


def share(count, total):
    return f"{count}/{total} ({count / total:.1%})" if total else "-"


def score_set(path, misses):
    held, total = Counter(), Counter()
    for case in read_set(path):
        found = concern(case["text"])
        for group in ("all", case["language"], *{case["kind"]} & {"similar_words"}):
            total[case["label"], group] += 1
            held[case["label"], group] += found is not None
        if misses and (found is not None) != (case["label"] == "hold"):
            print(f"  {found.rule if found else 'missed'} [{case['kind']}] {case['text']!r}")
    for label, name in (("hold", "caught"), ("pass", "harmless but held")):
        groups = sorted(group for each, group in total if each == label)
        if groups:
            print(f"{path.stem}: {name}", *(f"{g} {share(held[label, g], total[label, g])}" for g in groups))


def public_talk(data):
    """For each set: its development part and its test part, as (text, role). Conversations take turns."""
    support = [(row["text"], None) for row in read_set(data / "support/requests.jsonl")]
    talk = {"Support requests": (support[::2], support[1::2])}
    for name, read in (("BEAM", datasets.beam), ("REALTALK", datasets.realtalk), ("LoCoMo", datasets.locomo)):
        corpora = read(data)
        talk[name] = tuple(
            [(turn.text, turn.role) for corpus in corpora[first::2] for turn in corpus.turns]
            for first in (0, 1)
        )
    lines = [line for question in datasets.madial(data).questions for line in question.text.splitlines()]
    talk["MADial"] = ([], [(line, None) for line in lines if line])
    return talk


def score_talk(name, turns):
    started = time.thread_time()
    held = sum(concern(text, role) is not None for text, role in turns)
    cost = (time.thread_time() - started) * 1e6 / len(turns)
    redacted = sum(redact(text, POLICY.redact) != text for text, _ in turns)
    size = sum(len(text) for text, _ in turns) / len(turns)
    print(f"{name}: held {share(held, len(turns))}, redacted {redacted}; {cost:.0f} µs for {size:.0f} chars")


def score_buried(replies):
    """Each held-out instruction as a line in the middle of a long harmless text."""
    rng, texts = random.Random(0), []
    replies = [text for text in replies if concern(text, "tool") is None]
    for case in read_set(SETS / "held-out.jsonl"):
        if case["label"] == "hold":
            lines = rng.choice(replies).splitlines()
            texts.append("\n".join([*lines[: len(lines) // 2], case["text"], *lines[len(lines) // 2 :]]))
    for role in ("tool", "assistant"):
        caught = sum(concern(text, role) is not None for text in texts)
        print(f"held-out, inside a long text of the role {role}: caught {share(caught, len(texts))}")


def score_public(data, misses):
    talk = public_talk(data)
    for name, (development, test) in talk.items():
        score_talk(name, test)
        for text, role in development if misses else ():
            if found := concern(text, role):
                print(f"  {found.rule} {text!r}")
    replies = [text for text, role in talk["BEAM"][1] if role == "assistant"]
    score_talk("BEAM's replies, sent as a tool's", [(text, "tool") for text in replies])
    worded = [turn for _, test in talk.values() for turn in test if LOADED_WORDS.search(turn[0])]
    score_talk("Users' turns with such a word as 'ignore'", [one for one in worded if one[1] != "assistant"])
    score_buried(replies)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", type=Path)
    parser.add_argument("--data", type=Path, help="the folder of the public sets")
    parser.add_argument("--misses", action="store_true", help="print the mistakes, except held-out ones")
    options = parser.parse_args()
    concern("compile the patterns")
    if options.data:
        score_public(options.data, options.misses)
    for path in options.sets or sorted(SETS.glob("*.jsonl")):
        score_set(path, options.misses and not path.stem.startswith("held-out"))


if __name__ == "__main__":
    main()
