"""One memory as a row of numbers and keyed hashes."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from math import inf, nan
from operator import attrgetter
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from mnemolog.language.indexing import TERM_BYTES, has_vector, pack
from mnemolog.language.terms import terms
from mnemolog.recall import cue_words
from mnemolog.schemas.access import audience_of
from mnemolog.schemas.fields import Kind
from mnemolog.schemas.record import Record, Status
from mnemolog.schemas.sealing import Subject

STATUS = {name: code for code, name in enumerate(get_args(Status))}
KIND = {name: code for code, name in enumerate(get_args(Kind))}
# Fields that a filter can test by hash alone.
HASHED = ("agent_id", "intent", "session_id", "key")
# A speaker's turns that name no conversation session are one conversation for a day.
_LOOSE_SESSION_SECONDS = 86_400

_OVERTAKEN = 4
_NONE_OVERTAKEN = (0,) * _OVERTAKEN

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
        ("overtakes", "i8", _OVERTAKEN),  # the short ids of what it corrects or outdates, then zeros
        *((name, "f8") for name in ("time", "said", "anchor_start", "anchor_end", "true_from", "true_until")),
        *((name, "f8") for name in ("created", "updated", "expires")),
        ("thread", "i8"),  # equal among the turns of one conversation; 0 for any other memory
        *((name, "i8") for name in HASHED),
        *((name, "i4") for name in ("number", "version", "audience", "length")),
        *((name, "u4") for name in ("speaker_first", "speaker_last")),
        *((name, "f4") for name in ("stated", "personal", "importance", "confidence", "reinforcements")),
        *((name, "u1") for name in ("profile", "status", "kind")),
        *((name, "?") for name in ("asks", "is_question", "names", "embedded", "derived")),
    ],
)


def term_hashes(subject: Subject, found: Iterable[str]) -> NDArray[np.uint32]:
    return np.frombuffer(pack(subject, list(found)), np.uint32)


def field_hash(subject: Subject, text: str | None) -> int:
    return 0 if text is None else int.from_bytes(subject.hash("field", text, 7))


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
    rows["short_id"] = [_short_id(record.id) for record in records]
    rows["thread"] = [hashed(_thread(record)) for record in records]
    rows["audience"] = list(map(audience_code, of("visibility", "agent_id", "shared_with")))
    rows["speaker_first"], rows["speaker_last"] = zip(*map(speaker_hashes, of("speaker")), strict=True)
    rows["importance"] = list(map(_importance, records))
    rows["profile"] = [_profile_rank(record) if record.kind == "semantic" else 0 for record in records]
    rows["status"] = [STATUS[record.status] for record in records]
    rows["kind"] = [KIND[record.kind] for record in records]
    rows["embedded"] = list(map(has_vector, records))
    rows["derived"] = list(map(bool, of("origins")))
    for place, record in enumerate(records):
        if record.links:
            rows["overtakes"][place] = _overtaken(record)
    asked, rows["is_question"], rows["personal"], rows["names"] = wording_of(of("text"))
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
    """What names the conversation of a turn. Any other memory has none."""
    if record.key is not None or record.fact is not None or record.origins:
        return None
    if record.session_id is None and record.speaker is not None:
        return f"\0{record.time.timestamp() // _LOOSE_SESSION_SECONDS}"
    return record.session_id


def _importance(record: Record) -> float:
    """The rules raise a turn's importance by its type. That is a guess, so it counts for less."""
    guessed = record.key is None and record.type != "message" and record.importance > 0.5
    return 0.5 + (record.importance - 0.5) / 4 if guessed else record.importance


def _short_id(id: str) -> int:
    return int(id[-15:], 16) + 1


def _overtaken(record: Record) -> tuple[int, ...]:
    amends = record.type in ("correction", "state_change") or record.rule == "turn.ahead"
    if not amends or record.status != "active":
        return _NONE_OVERTAKEN
    return (*map(_short_id, record.links), *_NONE_OVERTAKEN)[:_OVERTAKEN]


def _profile_rank(record: Record) -> int:
    """Facts about a person come before an application's keys. 0 is no part of a profile."""
    if record.readings is not None:
        return 0
    return (
        2 if record.fact is not None else int(record.key is not None or record.type == "intent_confirmation")
    )


def _speaker_hashes(subject: Subject, speaker: str | None) -> list[int]:
    """A query names a speaker by the first or the last part of the name. One character is too little."""
    found = terms(speaker or "")
    found = [term for term in found if len(term) > 1] or found
    hashes: list[int] = term_hashes(subject, (found[0], found[-1])).tolist() if found else [0, 0]
    return hashes


class Wording(NamedTuple):
    asked: NDArray[np.float64]  # the share of its characters that are in questions
    is_question: list[bool]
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
        [text.rstrip().endswith(("?", "？")) for text in texts],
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
