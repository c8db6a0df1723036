"""One memory as a row of numbers and keyed hashes."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import blake2b
from math import inf, nan
from operator import attrgetter
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from mnemolog.language.indexing import TERM_BYTES, has_vector, pack
from mnemolog.language.terms import terms
from mnemolog.recall import cue_words
from mnemolog.recall.profile import may_be_entry
from mnemolog.schemas.access import audience_of
from mnemolog.schemas.fields import Kind
from mnemolog.schemas.record import FINDING, Record, Status
from mnemolog.schemas.sealing import Subject

STATUS = {name: code for code, name in enumerate(get_args(Status))}
KIND = {name: code for code, name in enumerate(get_args(Kind))}
# Fields that a filter can test by hash alone.
HASHED = ("agent_id", "intent", "session_id", "key")
# Turns that name no conversation session are one session for a day.
_LOOSE_SESSION_SECONDS = 86_400
_TOPIC_BITS = {topic: 1 << place for place, topic in enumerate(cue_words.TOPICS)}

_SAMPLED_CHARS = 600
_SENTENCE = re.compile(r"[^.!?。！？\n]+[.!?。！？\n]*")
_SPACE = ord(" ")
_LETTERS = bytes(ord(chr(c).lower()) if chr(c).isalnum() and c < 128 else _SPACE for c in range(256))
_CASES = bytes(
    ord("a" if 96 < c < 123 else "A" if 64 < c < 91 else " " if c == _SPACE else ".") for c in range(256)
)
# A capital inside a sentence.
_NAME = re.compile(rb"aA a+ ")  # in `_CASES` of the text, read backwards: only a capital starts a search
_WORD_BYTES = 8

ROW = np.dtype(
    [
        ("id", "S32"),
        ("seq", "i8"),
        ("short_id", "i8"),
        ("quotes", "i8"),  # for an active finding, the short id of its turn
        ("corrects", "O"),  # the ids of what it surely corrects
        *((name, "f8") for name in ("time", "said", "anchor_start", "anchor_end", "true_from", "true_until")),
        *((name, "f8") for name in ("created", "updated", "expires")),
        ("event", "i8"),
        ("turn", "i8"),  # equal among the parts of one turn; 0 for any other memory
        ("thread", "i8"),  # equal among the turns of one session; likewise
        ("topic", "u4"),  # of a finding, as a bit
        ("topics", "u4"),  # of the findings that quote it; a table fills this in
        ("new_terms", "i4"),  # that no earlier memory has; likewise
        *((name, "i8") for name in HASHED),
        *((name, "i4") for name in ("number", "version", "audience", "length")),
        *((name, "u4") for name in ("speaker_first", "speaker_last")),
        *((name, "f4") for name in ("stated", "personal", "importance", "confidence", "reinforcements")),
        *((name, "u1") for name in ("status", "kind")),
        *((name, "?") for name in ("asks", "names", "embedded", "by_assistant", "in_conversation")),
        *((name, "?") for name in ("is_correction", "is_original", "lasting")),
    ],
)


def term_hashes(subject: Subject, found: Iterable[str]) -> NDArray[np.uint32]:
    return np.frombuffer(pack(subject, list(found)), np.uint32)


def field_hash(subject: Subject, text: str | None) -> int:
    return 0 if text is None else int.from_bytes(subject.hash("field", text, 7))


def event_number(event_id: str) -> int:
    """The same in every process, and never 0."""
    return int.from_bytes(blake2b(event_id.encode(), digest_size=7).digest()) + 1


def topic_bits(topics: Iterable[str | None]) -> int:
    return sum(_TOPIC_BITS.get(topic or "", 0) for topic in topics)


def entity_tag(entity: str) -> str:
    """No term of a text holds a space."""
    return f"entity {entity.casefold()}"


def describe(
    subject: Subject, added: Iterable[tuple[Record, int, bytes]], audiences: dict[frozenset[str], int]
) -> tuple[NDArray[np.void], list[bytes]]:
    """Each record's row, and its terms with a tag for each entity. New audiences join `audiences`."""
    given = list(added)
    records, rows = [record for record, _, _ in given], np.zeros(len(given), ROW)
    if not given:
        return rows, []
    hashed = cache(lambda text: field_hash(subject, text))
    tag = cache(lambda entity: pack(subject, [entity_tag(entity)]))
    speaker_hashes = cache(lambda speaker: _speaker_hashes(subject, speaker))
    audience_code = cache(lambda of: audiences.setdefault(frozenset(audience_of(*of)), len(audiences)))

    def of(*fields: str) -> list[Any]:
        return list(map(attrgetter(*fields), records))

    for name in ("id", "number", "version", "confidence", "reinforcements"):
        rows[name] = of(name)
    for name in HASHED:
        rows[name] = list(map(hashed, of(name)))
    _fill_times(rows, records)
    rows["seq"] = [seq for _, seq, _ in given]
    rows["length"] = [len(found) // TERM_BYTES for _, _, found in given]
    rows["short_id"] = [short_id(record.id) for record in records]
    rows["thread"] = [hashed(_thread(record)) for record in records]
    rows["audience"] = list(map(audience_code, of("visibility", "agent_id", "shared_with")))
    rows["speaker_first"], rows["speaker_last"] = zip(*map(speaker_hashes, of("speaker")), strict=True)
    rows["importance"] = list(map(_importance, records))
    rows["lasting"] = list(map(may_be_entry, records))
    rows["status"] = [STATUS[record.status] for record in records]
    rows["kind"] = [KIND[record.kind] for record in records]
    rows["embedded"] = list(map(has_vector, records))
    rows["event"] = list(map(event_number, of("event_id")))
    rows["turn"] = rows["event"] * (rows["thread"] != 0)
    rows["is_original"] = [not record.origins and record.status == "active" for record in records]
    rows["by_assistant"] = [role == "assistant" for role in of("role")]
    rows["in_conversation"] = (rows["thread"] != 0) & [
        each != (None,) * 3 for each in of("session_id", "speaker", "role")
    ]
    for place, record in enumerate(records):
        if record.corrects and record.status == "active":
            rows["is_correction"][place], rows["corrects"][place] = (
                True,
                [id.encode() for id in record.corrects],
            )
        if record.intent == FINDING and record.status == "active":
            rows["quotes"][place], rows["topic"][place] = (
                short_id(record.origins[0]),
                topic_bits([record.topic]),
            )
    asked, rows["personal"], rows["names"] = wording_of(of("text"))
    rows["asks"], rows["stated"] = asked > 0, rows["length"] * (1 - asked)
    packed = [found + b"".join(map(tag, one.entities)) if one.entities else found for one, _, found in given]
    return rows, packed


def _fill_times(rows: NDArray[np.void], records: list[Record]) -> None:
    def seconds(field: str, missing: float) -> list[float]:
        return [moment.timestamp() if moment else missing for moment in map(attrgetter(field), records)]

    rows["time"] = seconds("time", nan)
    rows["said"] = np.fmax(rows["time"], seconds("confirmed_at", nan))
    true_from = np.array(seconds("true_from", nan))
    rows["true_from"] = np.where(np.isnan(true_from), rows["time"], true_from)
    rows["true_until"], rows["expires"] = seconds("true_until", inf), seconds("expires_at", inf)
    rows["created"], rows["updated"] = seconds("created_at", nan), seconds("updated_at", nan)
    anchors = [record.time_anchor for record in records]
    rows["anchor_start"] = [anchor.start.timestamp() if anchor else nan for anchor in anchors]
    rows["anchor_end"] = [anchor.end.timestamp() if anchor else nan for anchor in anchors]


def _thread(record: Record) -> str | None:
    """What names the session of a turn. Any other memory has none."""
    if record.key is not None or record.fact is not None or record.origins:
        return None
    if record.session_id is not None:
        return record.session_id
    is_talk = record.speaker is not None or record.role is not None
    return f"\0{is_talk} {record.time.timestamp() // _LOOSE_SESSION_SECONDS}"


def _importance(record: Record) -> float:
    """The rules raise a turn's importance by its type. That is a guess, so it counts for less."""
    guessed = record.key is None and record.type != "message" and record.importance > 0.5
    return 0.5 + (record.importance - 0.5) / 4 if guessed else record.importance


def short_id(id: str) -> int:
    return int(id[-15:], 16) + 1


def _speaker_hashes(subject: Subject, speaker: str | None) -> list[int]:
    """A query names a speaker by the first or the last part of the name. One character is too little."""
    found = terms(speaker or "")
    found = [term for term in found if len(term) > 1] or found
    hashes: list[int] = term_hashes(subject, (found[0], found[-1])).tolist() if found else [0, 0]
    return hashes


class Wording(NamedTuple):
    asked: NDArray[np.float64]  # the share of its characters that are in questions
    personal: NDArray[np.float64]  # whom it is about, from -1 for the listener to 1 for the speaker
    names: list[bool]  # it has a name, or a title in quotes


def wording_of(texts: Sequence[str]) -> Wording:
    sampled = [text[:_SAMPLED_CHARS] for text in texts]
    encoded = [text.encode() for text in sampled]
    first, second = _count_words(encoded, cue_words.FIRST_PERSON, cue_words.SECOND_PERSON)
    names = [b'"' in each or _NAME.search(each.translate(_CASES)[::-1]) is not None for each in encoded]
    for place, text in enumerate(sampled):
        if not text.isascii():
            first[place] += sum(map(text.count, cue_words.FIRST_PERSON_ZH))
            second[place] += sum(map(text.count, cue_words.SECOND_PERSON_ZH))
            names[place] = names[place] or "“" in text or "《" in text
    return Wording(
        np.array([_asked(text) if "?" in text or "？" in text else 0.0 for text in sampled]),
        (first - second) / (first + second + 1),
        names,
    )


def _asked(text: str) -> float:
    return sum([len(one) for one in _SENTENCE.findall(text) if "?" in one or "？" in one]) / len(text)


def _count_words(texts: Sequence[bytes], *lists: Sequence[bytes]) -> list[NDArray[np.intp]]:
    """For each list of short, lower-case words: how often they occur in each text."""
    joined = (b" " + b" ".join(texts) + b" " * _WORD_BYTES).translate(_LETTERS)
    blank = np.frombuffer(joined, np.uint8) == _SPACE
    starts = np.flatnonzero(blank[:-1] & ~blank[1:]) + 1
    # The first bytes of each word, as one number.
    heads = np.ndarray(len(joined) - _WORD_BYTES + 1, "<u8", joined, strides=(1,))[starts]
    ends = np.cumsum([len(text) + 1 for text in texts])
    counts = []
    for words in lists:
        found = np.zeros(len(starts), bool)
        for word in words:
            found |= heads & np.uint64(256 ** (len(word) + 1) - 1) == int.from_bytes(word + b" ", "little")
        counts.append(np.bincount(np.searchsorted(ends, starts[found]), minlength=len(texts)))
    return counts
