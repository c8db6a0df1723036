"""Memories and rankings for the tests of recall's pure parts."""

from datetime import UTC, datetime

from mnemolog.language.indexing import packed_terms
from mnemolog.recall import prompt
from mnemolog.recall.cache import table
from mnemolog.recall.cache.subjects import CachedSubject
from mnemolog.recall.query import Progress, Query, Sizes
from mnemolog.recall.search import hybrid, preload
from mnemolog.recall.search.candidates import Candidates
from mnemolog.schemas.access import EVERYONE
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.recall import RecallRequest
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject

NOW = datetime(2025, 6, 18, 12, tzinfo=UTC)
SUBJECT = Subject("0" * 32, "tenant", "user", bytes(32))


def memory(number, text, **fields):
    fields = {"agent_id": "a", "time": NOW, "created_at": NOW, "updated_at": NOW, "version": 1} | fields
    return Record(id=f"{number:032x}", number=number, text=text, **{"event_id": f"e{number}"} | fields)


def table_of(records, start=table.EMPTY, dropped=None):
    return start.changed(SUBJECT, [(one, one.number, packed_terms(SUBJECT, one)) for one in records], dropped)


def query_of(text="q", policy=None, **fields):
    request = RecallRequest(user_id="user", query=text, **fields)
    return Query.of(request, (EVERYONE,), Policy.model_validate(policy or {}), NOW, Sizes())


def candidates(records, query):
    """All in the cache, so no store is asked."""
    cached = CachedSubject(records={one.number: (one, 0) for one in records})
    return [Candidates(None, query, SUBJECT, cached, table_of(records))]


def recalled(records, text, **fields):
    """The results, by keywords and cues alone."""
    query = query_of(text, explain=True, **fields)
    return hybrid.search(query, Progress(query), candidates(records, query), None, None, None).results


def context_of(records, text, policy=None, **fields):
    query = query_of(text, policy, **fields)
    subjects = candidates(records, query)
    query = hybrid.with_year(query, subjects)
    _, evidence, absence = hybrid.search(query, Progress(query), subjects, None, None, None)
    standing, corrected = preload.standing(query, subjects), subjects[0].corrected()
    contents = prompt.Contents(evidence, standing, corrected=corrected, absence=absence)
    return prompt.render(contents, query, query.max_tokens).text
