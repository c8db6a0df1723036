"""One subject's memories as columns of numbers and keyed hashes. A table holds no text, and never changes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from mnemolog.language.indexing import TERM_BYTES, embedding_text, pack
from mnemolog.language.terms import terms
from mnemolog.recall import cue_words
from mnemolog.schemas.access import audience_of
from mnemolog.schemas.fields import Kind
from mnemolog.schemas.record import Record, Status
from mnemolog.schemas.sealing import Subject

Rows = NDArray[np.void]
Mask = NDArray[np.bool_]
Places = NDArray[np.intp]
Scores = NDArray[np.float32]

STATUS = {name: code for code, name in enumerate(get_args(Status))}
KIND = {name: code for code, name in enumerate(get_args(Kind))}
# Fields that a filter can test by hash alone.
HASHED = ("agent_id", "intent", "session_id", "key")
# A speaker's turns that name no conversation session are one conversation for a day.
_LOOSE_SESSION_SECONDS = 86_400

OVERTAKEN = 4

ROW = np.dtype(
    [
        ("id", "S32"),
        ("seq", "i8"),
        ("short_id", "i8"),
        ("overtakes", "i8", OVERTAKEN),  # the short ids of what it corrects or outdates, then zeros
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
_SENTENCE = re.compile(f"([^{cue_words.SENTENCE_ENDS}]+)([{cue_words.SENTENCE_ENDS}]*)")
_SAMPLED_CHARS = 600


@dataclass(frozen=True, slots=True)
class Table:
    """Rows lie in order of conversation, so that a turn's neighbours are the rows beside it."""

    rows: Rows
    terms: NDArray[np.uint32]  # every term of every row, and a tag for each entity
    owners: NDArray[np.int32]  # the row of each term
    audiences: tuple[frozenset[str], ...]  # what the `audience` column counts through

    def visible(self, audiences: Iterable[str]) -> Mask:
        allowed = np.array([not audience.isdisjoint(audiences) for audience in self.audiences], bool)
        mask: Mask = allowed[self.rows["audience"]]
        return mask

    def find(self, wanted: NDArray[np.uint32]) -> tuple[Places, NDArray[np.int32]]:
        """For each occurrence of a wanted term: its place in `wanted`, and its row."""
        sieve = np.zeros(1 << 16, bool)
        sieve[wanted & 0xFFFF] = True
        near = np.flatnonzero(sieve.take(self.terms & 0xFFFF))
        order = np.argsort(wanted)
        which = order[np.searchsorted(wanted, self.terms[near], sorter=order) % max(len(wanted), 1)]
        equal = wanted[which] == self.terms[near]
        return which[equal], self.owners[near[equal]]

    def changed(
        self, subject: Subject, added: Iterable[tuple[Record, int, bytes]], dropped: Mask | None = None
    ) -> "Table":
        """A table without the `dropped` rows, and with these records, each given with its seq and terms."""
        audiences = {audience: code for code, audience in enumerate(self.audiences)}
        fresh, packed = _describe(subject, added, audiences)
        rows = np.concatenate([_raw(self.rows), _raw(fresh)]).view(ROW)
        kept = np.ones(len(rows), bool)
        if dropped is not None:
            kept[: len(dropped)] = ~dropped
        order = np.lexsort((rows["version"], rows["number"], rows["time"], rows["thread"]))
        order = order[kept[order]]
        moved = np.full(len(rows), -1, np.int32)
        moved[order] = np.arange(len(order))
        counts = np.array([len(one) // TERM_BYTES for one in packed], np.intp)
        owners = moved[np.concatenate([self.owners, np.repeat(np.arange(len(self.rows), len(rows)), counts)])]
        found = np.concatenate([self.terms, np.frombuffer(b"".join(packed), np.uint32)])
        return Table(take(rows, order), found[owners >= 0], owners[owners >= 0], tuple(audiences))


EMPTY = Table(np.zeros(0, ROW), np.zeros(0, np.uint32), np.zeros(0, np.int32), ())


def take(rows: Rows, places: Places) -> Rows:
    return _raw(rows).take(places).view(ROW)


def join(parts: list[Rows]) -> Rows:
    return parts[0] if len(parts) == 1 else np.concatenate([_raw(part) for part in parts]).view(ROW)


def term_hashes(subject: Subject, found: Iterable[str]) -> NDArray[np.uint32]:
    return np.frombuffer(pack(subject, list(found)), np.uint32)


def field_hash(subject: Subject, text: str | None) -> int:
    return 0 if text is None else int.from_bytes(subject.hash("field", text, 7))


def entity_tag(entity: str) -> str:
    """No term of a text holds a space."""
    return f"entity {entity.casefold()}"


def _raw(rows: Rows) -> Rows:
    """NumPy copies a structured array field by field, and plain bytes many times faster."""
    return rows.view(f"V{ROW.itemsize}")


def _describe(
    subject: Subject, added: Iterable[tuple[Record, int, bytes]], audiences: dict[frozenset[str], int]
) -> tuple[Rows, list[bytes]]:
    hashed = cache(lambda text: field_hash(subject, text))
    speaker_hashes = cache(lambda speaker: _speaker_hashes(subject, speaker))
    audience_code = cache(lambda *of: audiences.setdefault(frozenset(audience_of(*of)), len(audiences)))
    rows: list[tuple[Any, ...]] = []
    packed = []
    for record, seq, found in added:
        time, anchor, length = record.time.timestamp(), record.time_anchor, len(found) // TERM_BYTES
        is_fact = record.key is not None or record.fact is not None
        thread = 0
        if not is_fact and not record.origins:
            if record.session_id is not None:
                thread = hashed(record.session_id)
            elif record.speaker is not None:
                thread = hashed(f"\0{time // _LOOSE_SESSION_SECONDS}")
        stated, asks, personal = _manner(record.text)
        rows.append(
            (
                *(
                    record.id,
                    seq,
                    _short_id(record.id),
                    _overtaken(record),
                    time,
                    max(time, _seconds(record.confirmed_at, time)),
                ),
                *((anchor.start.timestamp(), anchor.end.timestamp()) if anchor else (np.nan, np.nan)),
                *(_seconds(record.true_from, time), _seconds(record.true_until, np.inf)),
                *(
                    record.created_at.timestamp(),
                    record.updated_at.timestamp(),
                    _seconds(record.expires_at, np.inf),
                    thread,
                ),
                *(
                    hashed(record.agent_id),
                    hashed(record.intent),
                    hashed(record.session_id),
                    hashed(record.key),
                ),
                *(record.number, record.version),
                *(audience_code(record.visibility, record.agent_id, record.shared_with), length),
                *speaker_hashes(record.speaker),
                *(length * stated, personal, _importance(record), record.confidence, record.reinforcements),
                *(
                    _profile_rank(record),
                    STATUS[record.status],
                    KIND[record.kind],
                    asks,
                    record.text.rstrip().endswith(("?", "？")),
                ),
                *(
                    bool(cue_words.NAME.search(record.text, 0, _SAMPLED_CHARS)),
                    embedding_text(record) is not None,
                    bool(record.origins),
                ),
            )
        )
        if record.entities:
            found += pack(subject, [entity_tag(entity) for entity in record.entities])
        packed.append(found)
    return np.array(rows, ROW), packed


def _importance(record: Record) -> float:
    """The rules raise a turn's importance by its type. That is a guess, so it counts for less."""
    guessed = record.key is None and record.type != "message" and record.importance > 0.5
    return 0.5 + (record.importance - 0.5) / 4 if guessed else record.importance


def _short_id(id: str) -> int:
    return int(id[-15:], 16) + 1


def _overtaken(record: Record) -> tuple[int, ...]:
    if not record.links or record.type not in ("correction", "state_change") or record.status != "active":
        return (0,) * OVERTAKEN
    return (*map(_short_id, record.links), *(0,) * OVERTAKEN)[:OVERTAKEN]


def _profile_rank(record: Record) -> int:
    """Facts about a person come before an application's keys. 0 is no part of a profile."""
    if record.kind != "semantic" or record.readings is not None:
        return 0
    return (
        2
        if record.fact is not None
        else 1
        if record.key is not None or record.type == "intent_confirmation"
        else 0
    )


def _seconds(moment: datetime | None, default: float) -> float:
    return default if moment is None else moment.timestamp()


def _speaker_hashes(subject: Subject, speaker: str | None) -> list[int]:
    """A query names a speaker by the first or the last part of the name. One character is too little."""
    found = terms(speaker or "")
    found = [term for term in found if len(term) > 1] or found
    hashes: list[int] = term_hashes(subject, (found[0], found[-1])).tolist() if found else [0, 0]
    return hashes


def _manner(text: str) -> tuple[float, bool, float]:
    """The share that is no question, whether it asks one, and whom it is about (1: the speaker)."""
    text = text[:_SAMPLED_CHARS].lower()
    asked = 0
    if "?" in text or "？" in text:
        asked = sum(
            len(words) + len(end) for words, end in _SENTENCE.findall(text) if "?" in end or "？" in end
        )
    first, second = len(cue_words.FIRST_PERSON.findall(text)), len(cue_words.SECOND_PERSON.findall(text))
    return 1 - asked / max(len(text), 1), asked > 0, (first - second) / (first + second + 1)
