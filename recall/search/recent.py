"""Level 1: a conversation session's recent turns, from Valkey if it is up to date, and else from Postgres."""

from collections.abc import Sequence

from mnemolog.language.terms import terms
from mnemolog.perception.guard.verdicts import is_withheld
from mnemolog.recall import cue_words
from mnemolog.recall.query import Progress, Query
from mnemolog.recall.ranking.results import Hit
from mnemolog.schemas.access import audience_of
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks import metrics
from mnemolog.sinks.cache.turns import TurnCache
from mnemolog.sinks.postgres import rows, search
from mnemolog.sinks.postgres.database import Database

FADING = 0.9  # of a turn's score, for each turn that ranks above it


def read_turns(
    query: Query, progress: Progress, database: Database, cache: TurnCache, subject: Subject, seq: int
) -> list[Hit]:
    """Oldest first. `seq` is the subject's `memory_seq`, just read from Postgres with its fence."""
    records = _cached(query, progress, cache, subject, seq) if query.request.cache else None
    source = "valkey"
    if query.request.cache and query.request.session_id:
        metrics.cache_reads.labels("turns", "miss" if records is None else "hit").inc()
    if records is None:
        with database.connection() as connection:
            records = search.read_turns(
                connection, subject, query.request.session_id, query.audiences, query.now
            )
        source = "postgres"
    records = [
        record
        for record in records
        if (record.kind != "working" or query.include_working)
        and query.filter.matches(record, query.now)
        and not is_withheld(record, query.policy.guard)
    ]
    records.sort(key=lambda record: (max(record.time, record.confirmed_at or record.time), record.number))
    progress.step("recent", len(records), source)
    return [Hit(subject, record) for record in records]


def answer_from(turns: Sequence[Hit], query: Query) -> list[Hit]:
    """Those that have the query's words first, then the newest. The query itself may be the last turn."""
    wanted = set(terms(cue_words.JUST_NOW.sub(" ", query.cues.text.lower())))
    others = [hit for hit in reversed(turns) if hit.record.text.strip() != query.cues.text]
    shared = [len(wanted.intersection(terms(hit.record.text))) for hit in others]
    hits = []
    for rank, back in enumerate(
        sorted(range(len(others)), key=lambda back: -shared[back])[: query.request.top_k]
    ):
        parts = (
            {"shared_terms": float(shared[back]), "turns_back": float(back)}
            if query.request.explain
            else None
        )
        hits.append(
            Hit(others[back].subject, others[back].record, score=round(FADING**rank, 4), explanation=parts)
        )
    return [hit for hit in hits if hit.score >= query.threshold]


def _cached(
    query: Query, progress: Progress, cache: TurnCache, subject: Subject, seq: int
) -> list[Record] | None:
    session = rows.session_hash(subject, query.request.session_id)
    if session is None:
        return None
    try:
        sealed = cache.read(subject.id, session, seq)
        try:
            records = [rows.open_record(subject, *turn) for turn in sealed or ()]
        except BrokenSeal:
            cache.discard(subject.id)
            return None
    except ServiceUnavailable:
        progress.degrade("valkey")
        return None
    allowed = [
        record
        for record in records
        if record.status_at(query.now) == "active"
        and not set(query.audiences).isdisjoint(
            audience_of(record.visibility, record.agent_id, record.shared_with)
        )
    ]
    # With some of a full window hidden, Postgres would reach further back.
    if sealed is None or len(allowed) < len(records) == search.SESSION_TURNS:
        return None
    return allowed
