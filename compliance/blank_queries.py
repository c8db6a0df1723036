"""Blanks the stored queries that repeat deleted words. Agents often recall with the user's last turn."""

from collections.abc import Iterator
from typing import Any

from mnemolog.language.indexing import TERM_BYTES, index_terms
from mnemolog.language.terms import terms
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import reads
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.log import NewEntry
from mnemolog.sinks.stores import Stores

# The member of a deletion's sealed outcome that names the reads, so that a restore can blank them again.
_BLANKED = "blanked_reads"
# Other commands redact only what upkeep had derived.
_DELETING = ("delete", "reject", "forget", "discard")
_FREE_TEXT = ("query", "filters", "search", "key", "key_prefix", "name")


def blank_queries(connection: Connection, subject: Subject, entry: NewEntry) -> None:
    """Before the entry is written. A query stays if other memories have each word that it shares."""
    if entry.op not in _DELETING:
        return
    removed = {_own_words(change.record) for change in entry.redacts}
    kept = [change.record for change in entry.changes]
    texts = {_terms(text) for text in removed} - {_terms(_own_words(record)) for record in kept}
    lost = frozenset[str]().union(*texts)
    asked = {
        read.id: said
        for read in (reads.scan_reads(connection, subject) if lost else ())
        if lost & (said := _terms(" ".join(_strings([read.seen.request.get(name) for name in _FREE_TEXT]))))
    }
    shared = {term for said in asked.values() for term in said & lost}
    shared.difference_update(*(index_terms(record) for record in kept))
    hashes = {subject.hash("term", term, TERM_BYTES): term for term in shared}
    others = reads.terms_in_use(connection, subject.id, hashes, but=[record.id for record in kept])
    gone = shared - {hashes[each] for each in others}
    if ids := [id for id, said in asked.items() if said & gone or said in texts]:
        reads.blank_reads(connection, subject, ids, _FREE_TEXT)
        entry.outcome[_BLANKED] = ids


def blank_queries_again(stores: Stores) -> None:
    """After a restore, whose backup may hold queries that a later deletion blanked."""
    with stores.database.connection() as connection:
        for subject_id in reads.subjects_with_reads(connection):
            if subject := stores.keyring.subjects.by_id(subject_id):
                outcomes = reads.redacting_outcomes(connection, subject)
                ids = [id for outcome in outcomes for id in outcome.get(_BLANKED, ())]
                reads.blank_reads(connection, subject, ids, _FREE_TEXT)


def _own_words(record: Record) -> str:
    """A derived memory has its sources' words, and task state is no one's speech."""
    if record.kind == "working":
        return ""
    if record.origins:
        return record.fact.object if record.fact else ""
    return " ".join([record.text, *_strings(record.value)])


def _terms(text: str) -> frozenset[str]:
    """A single Chinese character is too common to show where a query came from."""
    return frozenset(term for term in terms(text) if term.isascii() or len(term) > 1)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
