"""What reaches the profile from text that people wrote, and what corrections do. See docs/benchmarks.md.

python -m benchmarks.perception DATA profile       # in one process
python -m benchmarks.perception DATA sample        # 100 entries, to be read
python -m benchmarks.perception DATA corrections   # through a running service
"""

import argparse
import random
import re
import uuid
from collections import Counter
from pathlib import Path

from benchmarks import datasets
from benchmarks.settling import settle
from mnemolog import Client
from mnemolog.infra.settings import load_settings
from mnemolog.infra.wiring import Wiring
from mnemolog.language.indexing import embedding_text
from mnemolog.language.terms import terms
from mnemolog.memory.findings import Earlier, findings_of, is_readable
from mnemolog.perception.reader import Reader
from mnemolog.recall.profile import current_entries
from mnemolog.schemas.record import FINDING
from tests.unit.memory.in_process import Memories
from training import corpus

# A question for each of MultiWOZ's slots, by the slot's last word.
QUESTIONS = {
    "day": "Which day does the user want for the {}?",
    "time": "What time does the user want for the {}?",
    "stay": "How many nights does the user want at the {}?",
    "people": "For how many people is the {}?",
    "food": "What kind of food does the user want at the {}?",
    "area": "In which area does the user want the {}?",
    "pricerange": "Which price range does the user want for the {}?",
}


class Perceived(Memories):
    """One user's turns, through the rules and the reader as the pipeline runs them."""

    def __init__(self, reader):
        super().__init__()
        self.reader = reader

    def hear(self, text, **fields):
        for change in self.say(text, **fields).changes:
            turn = self.records[change.record.id]
            if change.action in ("created", "updated") and is_readable(turn):
                embedded = embedding_text(turn)
                [reading] = self.reader.read([(embedded, len(embedded) - len(turn.text))])[1]
                found = findings_of(
                    turn, reading, "u", self.policy, lambda t=turn: self.before(t), self.reader.replacements
                )
                if found is not None:
                    self.apply(found.decide(self.state, self.prepare("-")[1]))
        return self

    def before(self, turn):
        newest = [one for one in self.active()[::-1] if one.number < turn.number]
        turns = [one for one in newest if not one.key and one.session_id == turn.session_id]
        return Earlier(turns, [one for one in newest if one.intent == FINDING])

    def entries(self):
        return list(
            current_entries(self.records.values(), lambda ids: map(self.records.get, ids), "u", self.now)
        )


def profile(data, reader, part):
    counts = {"en": Counter(), "zh": Counter()}
    turns = list(corpus.labelled_turns(data))
    for turn in (one for one in turns if one.part == part and one.text.strip()):
        texts = [one.record for one in Perceived(reader).hear(turn.text).entries()]
        for label in turn.labels:
            said = turn.text[label.start : label.end]
            counts[turn.language].update(facts=1, found=any(_covers(one, said) for one in texts))
        counts[turn.language].update(entries=len(texts), right=len(texts) * bool(turn.labels))
    for language, count in counts.items():
        print(f"{language}: facts that reach the profile {_share(count['found'], count['facts'])}")
        print(f"{language}: entries from a turn with a fact {_share(count['right'], count['entries'])}")
    trained = {_bare(one.text) for one in turns if one.part == "train"}
    rows = [
        one for one in corpus.read_rows(data / "personaext/facts.jsonl") if _bare(one["text"]) not in trained
    ]
    rows = rows[part == "test" :: 2]
    found = 0
    for row in rows:
        shown = set(terms(" ".join(one.record.text for one in Perceived(reader).hear(row["text"]).entries())))
        found += any(shown.intersection(terms(value)) for _, _, value in row["triples"])
    print(f"PersonaExt: a word of the value is in the profile {_share(found, len(rows))}")


def _covers(entry, said):
    if entry.fact is not None:
        return entry.fact.object in said
    return _bare(said) in _bare(entry.text) or _bare(entry.text) in _bare(said)


def sample(data, reader, part):
    """The last two conversations of each set are the test part."""
    chosen = slice(3, None) if part == "test" else slice(0, 1)
    for name, corpora in (("LoCoMo", datasets.locomo(data)), ("REALTALK", datasets.realtalk(data))):
        entries, turns, corrected = [], 0, 0
        for one in corpora[chosen]:
            user = Perceived(reader)
            for turn in one.turns:
                user.hear(
                    turn.text,
                    speaker=turn.speaker,
                    session_id=turn.session_id,
                    time=turn.time.replace(year=2023),
                )
            entries += user.entries()
            turns += len(one.turns)
            corrected += len({id for record in user.records.values() for id in record.corrects})
            corrected += sum(
                not r.key and (r.status != "active" or r.version > 1) for r in user.records.values()
            )
        print(
            f"{name}: {len(entries)} entries from {turns} turns, of which {corrected} are hidden or corrected"
        )
        for entry in random.Random(0).sample(entries, 50):
            print(f"  {entry.topic:12}{entry.about:18}{entry.record.text!r}")


def corrections(data, part, negatives):
    run, draw = uuid.uuid4().hex[:8], random.Random(0)
    rows = []
    for language in ("en", "zh"):
        for kind in ("changes", "negatives"):
            found = corpus.read_rows(data / "multiwoz" / f"{kind}_{language}.jsonl")
            found = [(language, one) for one in found if corpus.part_of(one["dialogue"]) == part]
            rows += found if kind == "changes" else draw.sample(found, min(negatives, len(found)))
    counts = {"en": Counter(), "zh": Counter()}
    with Client(timeout=120) as client:
        outcomes = []
        for number, (_, row) in enumerate(rows):
            fields = {"user_id": f"{run}-{number}", "session_id": "s"}
            said = enumerate([*row["history"], row["text"]])
            events = [
                fields | {"text": text, "role": ("user", "assistant")[place % 2]} for place, text in said
            ]
            outcomes.append(client.send(events, wait=True))
        settle(client)
        for number, ((language, row), stored) in enumerate(zip(rows, outcomes, strict=True)):
            user, count = f"{run}-{number}", counts[language]
            ids = [outcome.memory_id for outcome in stored]
            active = {one.id: one for one in client.memories(user_id=user, limit=1000).memories}
            linked = {id for one in active.values() if one.type != "cross_turn_reference" for id in one.links}
            # What the dialogue itself replaced, here or in an earlier turn, counts against us all the same.
            others = set(ids[:-1]) - {ids[change["old_turn"]] for change in row["changes"]} - {None}
            marked = {id for id in others if id not in active or active[id].version > 1 or id in linked}
            count.update(others=len(others), marked=len(marked))
            for change in row["changes"]:
                domain, slot = change["slot"].split("/")
                question = QUESTIONS.get(slot, "Which " + slot + " does the user want for the {}?").format(
                    domain
                )
                question = question if language == "en" else f"用户想要的{domain}{slot}是什么？"
                found = client.recall(question, user_id=user, top_k=10).memories
                events = [set(one.sources) for one in found]
                new, old = (
                    next(
                        (rank for rank, sources in enumerate(events) if stored[place].id in sources),
                        len(events),
                    )
                    for place in (-1, change["old_turn"])
                )
                count.update(changes=1, newer_first=new < old)
    for language, count in counts.items():
        print(f"{language}: newer value above the older {_share(count['newer_first'], count['changes'])}")
        print(f"{language}: other turns hidden or corrected {_share(count['marked'], count['others'])}")


def _bare(text):
    return re.sub(r"\W+", "", text.lower())


def _share(part, whole):
    return f"{part / whole:.1%} ({part} of {whole})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("measure", choices=("profile", "sample", "corrections"))
    parser.add_argument("--part", choices=("tune", "test"), default="test")
    parser.add_argument(
        "--negatives", type=int, default=50, help="dialogues with no change, for each language"
    )
    options = parser.parse_args()
    if options.measure == "corrections":
        corrections(options.data, options.part, options.negatives)
    else:
        reader = Reader.load(Wiring(load_settings()).embedders)
        (profile if options.measure == "profile" else sample)(options.data, reader, options.part)


if __name__ == "__main__":
    main()
