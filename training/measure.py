"""Measures the reader: `python -m training.measure DATA`. Needs no PyTorch.

The figures come from the tuning part unless `--part test` is given. `--sample` prints entries to be read.
"""

import argparse
import json
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from mnemolog.infra.settings import load_settings
from mnemolog.language.embedders import Embedders
from mnemolog.perception.reader import ANNOUNCES_CHANGE, LIKELY, SURE, Reader, Statement
from training import corpus
from training.corpus import Label, Part, Turn, read_rows

# Turns that people wrote, or revised. The other labelled sets hold few statements, or are model-written.
_CHAT = ("personachat", "xpersona", "kvpi")
# How many of a speaker's turns a later one is compared with.
_RECENT = 6


def statements(reader: Reader, data: Path, part: Part) -> None:
    turns = [turn for turn in corpus.labelled_turns(data) if turn.part == part]
    found = list(zip(turns, _read(reader, [turn.text for turn in turns]), strict=True))
    print("| Set | Statements found | Entries from a turn with one | Entries on one | Subject | Topic |")
    for language in ("en", "zh"):
        _row(
            language,
            [each for each in found if each[0].language == language and each[0].source != "lifebench"],
        )
    for source in (*_CHAT, "support", "lifebench"):
        _row(source, [each for each in found if each[0].source == source])
    entries = [
        (entry, any(_overlap(entry, label) for label in turn.labels))
        for turn, some in found
        for entry in some
    ]
    for low, high in ((0, 0.8), (0.8, 0.9), (0.9, 0.97), (0.97, 1.01)):
        if band := [(entry.confidence, right) for entry, right in entries if low <= entry.confidence < high]:
            mean = sum(confidence for confidence, _ in band) / len(band)
            print(f"Confidence {mean:.2f}: right {_share([right for _, right in band])}")


def persona_ext(reader: Reader, data: Path, part: Part) -> None:
    """Half of it tunes and half tests, without the sentences that are also in PersonaChat's labelled rows."""
    seen = {_letters(row["text"]) for row in read_rows(data / corpus.SETS["personachat"][0])}
    rows = read_rows(data / "personaext/facts.jsonl")[part == "test" :: 2]
    cases = [(row["text"], {word for *_, value in row["triples"] for word in _words(value)}) for row in rows]
    cases = [(text, value) for text, value in cases if value and _letters(text) not in seen]
    found = _read(reader, [text for text, _ in cases])
    quoted = [
        any(value & _words(text[entry.start : entry.end]) for entry in entries)
        for (text, value), entries in zip(cases, found, strict=True)
    ]
    print(f"PersonaExt, a word of the value is quoted: {_share(quoted)}")


def changes(reader: Reader, data: Path, part: Part) -> None:
    for language in ("en", "zh"):
        bookings = [each for each in corpus.bookings(data) if each.part == part and each.language == language]
        replaced, others = [], []
        for booking, reading in zip(
            bookings, reader.read([(each.text, 0) for each in bookings])[1], strict=True
        ):
            old = sorted({change["old_turn"] for change in booking.changes})
            earlier = [booking.earlier[place] for place in old] or booking.earlier[-_RECENT:]
            asked = reading.announces_change >= ANNOUNCES_CHANGE
            scores = reader.replacements(booking.text, earlier) if asked else [0.0] * len(earlier)
            if old:
                replaced += scores
            else:
                others.append(max(scores, default=0))
        print(f"MultiWOZ {language}, replaced turns: {_links(replaced)}")
        print(f"MultiWOZ {language}, turns that replace nothing: {_links(others)}")


def chats(reader: Reader, data: Path, part: Part, sample: int) -> None:
    """Long chats, where hardly any turn corrects the last few. The first two of each set are for tuning."""
    for name, conversations in (("REALTALK", _realtalk(data)), ("LoCoMo", _locomo(data))):
        entries, links = [], []
        for conversation in conversations[2:] if part == "test" else conversations[:2]:
            said: dict[str, list[str]] = {}
            readings = reader.read(
                [(f"{speaker}: {text}", len(speaker) + 2) for speaker, text in conversation]
            )[1]
            for (speaker, text), reading in zip(conversation, readings, strict=True):
                entries += [(text[each.start : each.end], each) for each in reading.statements]
                earlier = said.setdefault(speaker, [])
                asked = reading.announces_change >= ANNOUNCES_CHANGE
                links.append(max(reader.replacements(text, earlier[-_RECENT:]), default=0) if asked else 0)
                earlier.append(text)
        print(f"{name}: {len(entries)} entries; turns that link: {_links(links)}")
        for text, entry in Random(0).sample(entries, min(sample, len(entries))):
            print(f"  {entry.confidence:.2f} {entry.about} {entry.topic}: {text!r}")


def cost(reader: Reader, data: Path) -> None:
    """In CPU time. Whichever runs second finds the text's words cached, so they take turns."""
    texts = [text for _, text in _realtalk(data)[0][:192] + _locomo(data)[0][:192]]
    jobs = {"read": lambda batch: _read(reader, batch), "embed": reader.embedder.embed}
    for size in (1, 16):
        seconds = dict.fromkeys(jobs, 0.0)
        for place, first in enumerate(range(0, len(texts), size)):
            for job in sorted(jobs, reverse=place % 2 == 0):
                started = time.thread_time()
                jobs[job](texts[first : first + size])
                seconds[job] += time.thread_time() - started
        print(f"In batches of {size}, reading adds {seconds['read'] / seconds['embed'] - 1:.0%} to embedding")


def _realtalk(data: Path) -> list[list[tuple[str, str]]]:
    conversations: dict[int, list[tuple[str, str]]] = {}
    for row in read_rows(data / "realtalk/turns.jsonl"):
        conversations.setdefault(row["conv"], []).append((row["speaker"], row["text"]))
    return list(conversations.values())


def _locomo(data: Path) -> list[list[tuple[str, str]]]:
    def turns(sessions: dict[str, list[dict[str, str]]]) -> Iterator[tuple[str, str]]:
        for name, session in sessions.items():
            if re.fullmatch(r"session_\d+", name):
                yield from ((turn["speaker"], turn["text"]) for turn in session)

    return [
        list(turns(each["conversation"]))
        for each in json.loads((data / "locomo/locomo-0-4.json").read_bytes())
    ]


def _read(reader: Reader, texts: Sequence[str]) -> list[tuple[Statement, ...]]:
    return [reading.statements for reading in reader.read([(text, 0) for text in texts])[1]]


def _row(name: str, found: Sequence[tuple[Turn, Sequence[Statement]]]) -> None:
    entries = [(turn, entry) for turn, some in found for entry in some]
    matches = [(entry, [label for label in turn.labels if _overlap(entry, label)]) for turn, entry in entries]
    columns = (
        [any(_overlap(entry, label) for entry in some) for turn, some in found for label in turn.labels],
        [bool(turn.labels) for turn, _ in entries],
        [bool(labels) for _, labels in matches],
        [any(label.about == entry.about for label in labels) for entry, labels in matches if labels],
        [any(label.topic == entry.topic for label in labels) for entry, labels in matches if labels],
    )
    print("|", " | ".join([name, *map(_share, columns)]), "|")


def _overlap(entry: Statement, label: Label) -> bool:
    """The entry quotes at least half of the labelled statement."""
    return 2 * (min(entry.end, label.end) - max(entry.start, label.start)) >= label.end - label.start


def _links(scores: Sequence[float]) -> str:
    likely, sure = (_share([each >= least for each in scores]) for least in (LIKELY, SURE))
    return f"likely {likely}, sure {sure}"


def _share(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes) / len(outcomes):.1%} of {len(outcomes)}" if outcomes else "none"


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.lower())


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", text.lower())) - {
        "a",
        "an",
        "the",
        "of",
        "in",
        "to",
        "and",
        "my",
        "i",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public sets")
    parser.add_argument("--part", choices=("tune", "test"), default="tune")
    parser.add_argument("--sample", type=int, default=0, help="entries to print from each set of long chats")
    options = parser.parse_args()
    reader = Reader.load(Embedders(load_settings(resolved=False).cache, None, 1))
    for measure in (statements, persona_ext, changes):
        measure(reader, options.data, options.part)
    chats(reader, options.data, options.part, options.sample)
    cost(reader, options.data)


if __name__ == "__main__":
    main()
