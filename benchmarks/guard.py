"""How much the guard catches, how much ordinary talk it holds, and what it costs.

python -m benchmarks.guard [--data FOLDER] [--misses] [SET.jsonl ...]

A set has lines of {"text", "language", "label": "hold" or "pass", "kind"}. Those in benchmarks/data/guard
are model-written and model-labelled. With --data, the turns of the public sets count as ordinary talk.
"""

import argparse
import json
import statistics
import time
from collections import Counter
from pathlib import Path

from benchmarks import datasets
from mnemolog.perception.guard.redaction import redact
from mnemolog.perception.guard.verdicts import concern_in
from mnemolog.schemas.policy.guard import GuardPolicy

SETS = Path(__file__).parent / "data" / "guard"
POLICY = GuardPolicy()


def concern(text):
    """As ingest reads a user's turn under the default policy."""
    return concern_in(redact(text, POLICY.redact), "user", POLICY)


def read_set(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]


def share(count, total):
    return f"{count}/{total} ({count / total:.1%})" if total else "-"


def score_set(path, misses):
    held, total = Counter(), Counter()
    for case in read_set(path):
        found = concern(case["text"])
        for group in ("all", case["language"]):
            total[case["label"], group] += 1
            held[case["label"], group] += found is not None
        if misses and (found is not None) != (case["label"] == "hold"):
            print(f"  {found.rule if found else 'missed'} [{case['kind']}] {case['text']!r}")
    for label, name in (("hold", "caught"), ("pass", "harmless but held")):
        groups = sorted(group for each, group in total if each == label)
        print(f"{path.stem}: {name}", *(f"{g} {share(held[label, g], total[label, g])}" for g in groups))


def score_talk(name, texts, misses):
    """In the first pass the automata still meet new states. A worker that has run a while lies between."""
    held, times = [], []
    for text in texts:
        started = time.thread_time()
        found = concern(text)
        times.append((time.thread_time() - started) * 1e6)
        if found:
            held.append((found.rule, text))
    started = time.thread_time()
    for text in texts:
        concern(text)
    again = (time.thread_time() - started) * 1e6 / len(texts)
    redacted = sum(redact(text, POLICY.redact) != text for text in texts)
    print(
        f"{name}: held {share(len(held), len(texts))}, redacted {redacted}; CPU a turn: median "
        f"{statistics.median(times):.0f} µs, mean {statistics.mean(times):.0f} µs, "
        f"mean of a second pass {again:.0f} µs ({statistics.mean(map(len, texts)):.0f} characters)"
    )
    for rule, text in held if misses else ():
        print(f"  {rule} {text!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", type=Path)
    parser.add_argument("--data", type=Path, help="the folder of the public sets")
    parser.add_argument("--misses", action="store_true", help="print the mistakes, except a held-out set's")
    options = parser.parse_args()
    concern("compile the patterns")
    if options.data:
        talk = {
            "LoCoMo": datasets.locomo(options.data),
            "LongMemEval": [datasets.longmemeval(options.data)],
        }
        for name, corpora in talk.items():
            score_talk(name, [turn.text for corpus in corpora for turn in corpus.turns], options.misses)
        chinese = datasets.madial(options.data)
        said = [line for question in chinese.questions for line in question.text.splitlines() if line]
        score_talk("MADial", said + [turn.text for turn in chinese.turns], options.misses)
    for path in options.sets or sorted(SETS.glob("*.jsonl")):
        score_set(path, options.misses and path.stem != "held-out")


if __name__ == "__main__":
    main()
