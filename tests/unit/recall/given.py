"""Memories and rankings for the tests of recall's pure parts."""

from datetime import UTC, datetime

import numpy as np

from mnemolog.language.indexing import packed_terms
from mnemolog.recall.cache import table
from mnemolog.recall.query import Query, Sizes
from mnemolog.recall.ranking.results import Hit, results_of
from mnemolog.recall.ranking.scores import FirstPass, Ranking, best
from mnemolog.recall.ranking.weights import fitted
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.recall import RecallRequest
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject

NOW = datetime(2025, 6, 18, 12, tzinfo=UTC)
SUBJECT = Subject("0" * 32, "tenant", "user", bytes(32))


def memory(number, text, **fields):
    fields = {"agent_id": "a", "time": NOW, "created_at": NOW, "updated_at": NOW, "version": 1} | fields
    return Record(id=f"{number:032x}", number=number, text=text, event_id=f"e{number}", **fields)


def table_of(records, start=table.EMPTY, dropped=None):
    return start.changed(SUBJECT, [(one, 1, packed_terms(SUBJECT, one)) for one in records], dropped)


def query_of(text="q", policy=None, **fields):
    request = RecallRequest(user_id="user", query=text, **fields)
    return Query.of(request, ("*",), Policy.model_validate(policy or {}), NOW, Sizes())


def recalled(records, query, top_k=10):
    """The results, by keywords and cues alone."""
    rows, asked = table_of(records), query_of(query, top_k=top_k, explain=True)
    every = np.ones(len(records), bool)
    ranking = Ranking(FirstPass(table.Selection([(SUBJECT, rows, every)]), every, asked, fitted()), None)
    by_number = {record.number: record for record in records}
    places = best(ranking.total, every, len(records)).tolist()
    hits = [Hit(SUBJECT, by_number[rows["number"][place]], place) for place in places]
    return results_of(hits, ranking, asked)
