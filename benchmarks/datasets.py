"""Readers of the public evaluation sets. The data is not part of this project: pass its folder.

Each was labelled by its authors. docs/benchmarks.md gives their sources and licences.
"""

import json
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path


@dataclass(frozen=True)
class Turn:
    id: str
    text: str
    time: datetime
    session_id: str | None = None
    speaker: str | None = None
    role: str | None = None

    def event(self, user_id):
        fields = vars(self) | {"time": self.time.isoformat(), "user_id": user_id}
        return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Question:
    text: str
    evidence: frozenset[str]
    category: str = ""
    older: frozenset[str] = frozenset()  # for an update: the statements that `evidence` replaces
    time: datetime | None = None  # when it is asked

    def found(self, event_ids):
        """The share of the evidence that is among these."""
        return len(self.evidence.intersection(event_ids)) / len(self.evidence)

    def newer_is_above(self, event_ids):
        """A newer statement that is not among them counts as a miss."""
        return next((id for id in event_ids if id in self.evidence | self.older), None) in self.evidence


@dataclass(frozen=True)
class Corpus:
    """What one user said, and the questions about it."""

    name: str
    turns: list[Turn]
    questions: list[Question]

    def __post_init__(self):
        """A question with no time of its own is asked the day after the last turn."""
        after = max(turn.time for turn in self.turns) + timedelta(days=1)
        self.questions[:] = [replace(one, time=one.time or after) for one in self.questions]


MAX_TURN_CHARS = 200_000  # an event's limit, which one of BEAM's replies passes
LOCOMO_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


def recall_sets(data: Path) -> dict[str, list[Corpus]]:
    return {
        "LoCoMo": locomo(data),
        "REALTALK": realtalk(data),
        "BEAM": beam(data),
        "LifeBench": [lifebench(data)],
        "MADial": [madial(data)],
    }


def locomo(data: Path) -> list[Corpus]:
    """`data` may be the file itself. Categories 1 to 4, less the questions with no known evidence."""
    corpora = []
    for path in [data] if data.is_file() else sorted((data / "locomo").glob("*.json")):
        for sample in json.loads(path.read_text("utf-8")):
            turns = list(_locomo_turns(sample["conversation"]))
            known = {turn.id for turn in turns}
            questions = []
            for item in sample["qa"]:
                named = re.findall(r"D:?(\d+):(\d+)", " ".join(item["evidence"]))
                evidence = frozenset(f"D{int(session)}:{int(turn)}" for session, turn in named) & known
                if evidence and item["category"] in LOCOMO_CATEGORIES:
                    questions.append(
                        Question(item["question"], evidence, LOCOMO_CATEGORIES[item["category"]])
                    )
            corpora.append(Corpus(sample["sample_id"], turns, questions))
    return corpora


def _locomo_turns(conversation):
    for session in (name for name in conversation if re.fullmatch(r"session_\d+", name)):
        time = _utc(conversation[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")
        for turn in conversation[session]:
            text = " ".join(filter(None, (turn["text"], turn.get("blip_caption"))))
            yield Turn(turn["dia_id"], text, time, session, turn["speaker"])


def realtalk(data: Path) -> list[Corpus]:
    """Chats between two people. A picture is given by its caption."""

    def turn(row):
        text = " ".join(filter(None, (row["text"], row["caption"])))
        return Turn(row["id"], text, _iso(row["time"]), str(row["session"]), row["speaker"])

    return _conversations(data / "realtalk", turn, lambda row: LOCOMO_CATEGORIES[row["category"]])


def beam(data: Path) -> list[Corpus]:
    """Chats between a user and an assistant. A session has a date, and its turns no time of day."""

    def turn(row):
        time = _utc(row["time"], "%B-%d-%Y")
        return Turn(str(row["id"]), row["text"][:MAX_TURN_CHARS], time, str(row["session"]), role=row["role"])

    return _conversations(data / "beam", turn, lambda row: row["category"])


def _conversations(folder, turn_of, category_of):
    said, asked, corpora = _lines(folder / "turns.jsonl"), _lines(folder / "questions.jsonl"), []
    for number in sorted({row["conv"] for row in said}):
        turns = [turn_of(row) for row in said if row["conv"] == number]
        known = {turn.id for turn in turns}
        questions = [
            Question(row["question"], evidence, category_of(row))
            for row in asked
            if row["conv"] == number and (evidence := frozenset(map(str, row["evidence"])) & known)
        ]
        corpora.append(Corpus(f"{folder.name}-{number}", turns, questions))
    return corpora


def lifebench(data: Path) -> Corpus:
    """A year of one person's messages and notes. Of records that share an id, the first is kept."""
    turns = {}
    for row in _lines(data / "lifebench/records.jsonl"):
        turns.setdefault(row["id"], Turn(row["id"], row["text"], _iso(row["time"])))
    questions = [
        Question(row["question"], evidence, row["category"], time=_end_of_month(row["ask_time"]))
        for row in _lines(data / "lifebench/questions.jsonl")
        if (evidence := frozenset(row["evidence"]) & turns.keys())
    ]
    return Corpus("lifebench", sorted(turns.values(), key=lambda turn: turn.time), questions)


def _end_of_month(month):
    return (_utc(month[:7], "%Y-%m") + timedelta(days=31)).replace(day=1) - timedelta(seconds=1)


def madial(data: Path) -> Corpus:
    """All memories belong to one user. The query is the dialogue before its first test turn."""
    turns = [
        Turn(id, memory["event"], _madial_time(memory["time"]))
        for line in _lines(data / "madial/MADial-Bench-zh-memory.json")
        for id, memory in line.items()
    ]
    questions = [
        Question(
            "".join(line["dialogue"][1 : line["test-turn"][0]]), frozenset(map(str, line["relevant-id"]))
        )
        for line in _lines(data / "madial/MADial-Bench-zh-dialogue.json")
    ]
    return Corpus("madial", turns, questions)


def _madial_time(text):
    """A few memories are dated in words, such as 'every day'."""
    found = re.search(r"\d{4}-\d+-\d+", text)
    return _utc(found.group() if found else "2024-01-01", "%Y-%m-%d")


def longmemeval(data: Path) -> Corpus:
    """All questions' statements belong to one user, so that each has the others as distractors."""
    turns, questions = [], []
    for line in _lines(data / "longmemeval/knowledge-updates.jsonl"):
        dated = [
            (_utc(one["date"], "%Y/%m/%d (%a) %H:%M"), one["turns"]) for one in line["evidence_sessions"]
        ]
        ids = []
        for number, (time, said) in enumerate(sorted(dated, key=lambda pair: pair[0])):
            session = f"{line['question_id']}-{number}"
            stated = [
                Turn(f"{session}-{place}", turn["content"], time, session, role=turn["role"])
                for place, turn in enumerate(said)
            ]
            turns += stated
            ids.append(frozenset(turn.id for turn in stated))
        questions.append(Question(line["question"], ids[-1], older=frozenset().union(*ids[:-1])))
    return Corpus("longmemeval", sorted(turns, key=lambda turn: turn.time), questions)


def _lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]


def _utc(text, layout):
    return datetime.strptime(text, layout).replace(tzinfo=UTC)


def _iso(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)
