"""What of a memory is indexed: its keyword terms, and the text behind its vector."""

import re
from functools import cache

from mnemolog.language.terms import terms
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject

TERM_BYTES = 4
MAX_VALUE_CHARS = 2_000
_FEW_WORDS_BYTES = 48
_NUMBER = re.compile(r"-?\d[\d.,]*")
_KEY_SEPARATORS = re.compile(r"[~/_.:]+")


def index_terms(record: Record) -> list[str]:
    """With repeats. What stands beside the text adds only the terms that the text lacks."""
    found = terms(record.text)
    beside = [*record.entities, *record.questions]
    if record.key is not None:
        beside.append(_key_words(record.key))
        if record.value is not None:
            beside.append(str(record.value)[:MAX_VALUE_CHARS])
    if record.fact is not None:
        beside += (record.fact.predicate, record.fact.object)
    if beside:
        known = set(found)
        found += [term for term in dict.fromkeys(terms(" ".join(beside))) if term not in known]
    return found


def packed_terms(subject: Subject, record: Record) -> bytes:
    """The record's terms as Postgres stores them."""
    return pack(subject, index_terms(record))


def pack(subject: Subject, found: list[str]) -> bytes:
    return b"".join([subject.hash("term", term, TERM_BYTES) for term in found])


class Indexer:
    """For one subject's records in a batch, which share most of their terms: each is hashed once."""

    def __init__(self, subject: Subject) -> None:
        self._hash = cache(lambda term: subject.hash("term", term, TERM_BYTES))

    def __call__(self, record: Record) -> tuple[bytes, str | None]:
        """Its packed terms, and the text behind its vector."""
        return b"".join(map(self._hash, index_terms(record))), embedding_text(record)


def has_vector(record: Record) -> bool:
    """Task state changes too often, and is found by key or keyword. A held write waits for its approval."""
    stored = record.status not in ("deleted", *HELD) and record.kind != "working"
    return stored and record.wants_vector and bool(record.text.strip())


def embedding_text(record: Record) -> str | None:
    if not has_vector(record):
        return None
    if record.readings is not None and record.key is not None:
        # Without its numbers, so that each new reading keeps the vector.
        return _key_words(_NUMBER.sub("", record.text)) or _key_words(record.key)
    text = f"{record.speaker}: {record.text}" if record.speaker and record.fact is None else record.text
    # A question tells what a few words are about. Before a longer turn it only blurs it.
    needs_question = record.fact is not None or len(record.text.encode()) <= _FEW_WORDS_BYTES
    return " ".join((*record.questions[:needs_question], text))


def _key_words(key: str) -> str:
    return _KEY_SEPARATORS.sub(" ", key).strip()
