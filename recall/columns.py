"""One memory as a row of numbers and keyed hashes."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from math import inf, nan
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from mnemolog.language.indexing import TERM_BYTES, has_vector, pack
from mnemolog.language.terms import terms
from mnemolog.recall import cue_words
from mnemolog.schemas.access import audience_of
from mnemolog.schemas.fields import Kind
from mnemolog.schemas.record import Record, Status
from mnemolog.schemas.sealing import Subject

Rows = NDArray[np.void]

STATUS = {name: code for code, name in enumerate(get_args(Status))}
KIND = {name: code for code, name in enumerate(get_args(Kind))}
# Fields that a filter can test by hash alone.
HASHED = ("agent_id", "intent", "session_id", "key")
# A speaker's turns that name no conversation session are one conversation for a day.
_LOOSE_SESSION_SECONDS = 86_400

_SAMPLED_CHARS = 600
_SENTENCE = re.compile(r"[^.!?。！？\n]+[.!?。！？\n]*")
_LETTERS = bytes(code if chr(code).isalnum() and code < 128 else 32 for code in range(256))
_OVERTAKEN = 4
_NONE_OVERTAKEN = (0,) * _OVERTAKEN

# In the order in which `describe` gives them.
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
        *((name, "?") for name in ("asks", "is_question", "names", "embedded", "drawn")),
    ],
    align=True,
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
) -> tuple[Rows, list[bytes]]:
    """Each record's row, and its terms with a tag for each entity. New audiences join `audiences`."""
    hashed = cache(lambda text: field_hash(subject, text))
    tag = cache(lambda entity: pack(subject, [entity_tag(entity)]))
    speaker_hashes = cache(lambda speaker: _speaker_hashes(subject, speaker))
    audience_code = cache(lambda *of: audiences.setdefault(frozenset(audience_of(*of)), len(audiences)))
    seconds = cache(datetime.timestamp)
    rows: list[tuple[Any, ...]] = []
    packed = []
    for record, seq, found in added:
        time, anchor, length = seconds(record.time), record.time_anchor, len(found) // TERM_BYTES
        thread = 0
        if record.key is None and record.fact is None and not record.origins:
            if record.session_id is not None:
                thread = hashed(record.session_id)
            elif record.speaker is not None:
                thread = hashed(f"\0{time // _LOOSE_SESSION_SECONDS}")
        sampled = record.text[:_SAMPLED_CHARS]
        asked = _asked(sampled) if "?" in sampled or "？" in sampled else 0
        speaker_first, speaker_last = speaker_hashes(record.speaker)
        rows.append(
            (
                record.id,
                seq,
                _short_id(record.id),
                _overtaken(record) if record.links else _NONE_OVERTAKEN,
                time,
                max(time, seconds(record.confirmed_at)) if record.confirmed_at else time,
                seconds(anchor.start) if anchor else nan,
                seconds(anchor.end) if anchor else nan,
                seconds(record.true_from) if record.true_from else time,
                seconds(record.true_until) if record.true_until else inf,
                seconds(record.created_at),
                seconds(record.updated_at),
                seconds(record.expires_at) if record.expires_at else inf,
                thread,
                hashed(record.agent_id),
                hashed(record.intent),
                hashed(record.session_id),
                hashed(record.key),
                record.number,
                record.version,
                audience_code(record.visibility, record.agent_id, record.shared_with),
                length,
                speaker_first,
                speaker_last,
                length * (1 - asked / (len(sampled) or 1)),
                _personal(sampled),
                _importance(record),
                record.confidence,
                record.reinforcements,
                _profile_rank(record) if record.kind == "semantic" else 0,
                STATUS[record.status],
                KIND[record.kind],
                asked > 0,
                record.text.rstrip().endswith(("?", "？")),
                cue_words.NAME.search(sampled) is not None,
                has_vector(record),
                bool(record.origins),
            )
        )
        packed.append(found + b"".join(map(tag, record.entities)) if record.entities else found)
    return np.array(rows, ROW), packed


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


def _asked(text: str) -> int:
    """How many of its characters are in questions."""
    return sum([len(one) for one in _SENTENCE.findall(text) if "?" in one or "？" in one])


def _personal(text: str) -> float:
    """Whom it is about, from -1 for the listener to 1 for the speaker."""
    words = text.encode().lower().translate(_LETTERS).split()
    first = sum(map(words.count, cue_words.FIRST_PERSON))
    second = sum(map(words.count, cue_words.SECOND_PERSON))
    if not text.isascii():
        first += sum(map(text.count, cue_words.FIRST_PERSON_ZH))
        second += sum(map(text.count, cue_words.SECOND_PERSON_ZH))
    return (first - second) / (first + second + 1)
