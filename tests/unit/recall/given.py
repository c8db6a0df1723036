"""Memories and rankings for the tests of recall's pure parts."""

from datetime import UTC, datetime

import numpy as np

from mnemolog.language.indexing import packed_terms
from mnemolog.recall import table
from mnemolog.recall.cues import read_cues
from mnemolog.recall.ordering import Hit, settled
from mnemolog.recall.ranking import Draft, Ranking, best
from mnemolog.recall.view import Part, view_of
from mnemolog.recall.weights import fitted
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject

NOW = datetime(2025, 6, 18, 12, tzinfo=UTC)
SUBJECT = Subject("0" * 32, "tenant", "user", bytes(32))


def memory(number, text, **fields):
    fields = {"agent_id": "a", "time": NOW, "created_at": NOW, "updated_at": NOW, "version": 1} | fields
    return Record(id=f"{number:032x}", number=number, text=text, event_id=f"e{number}", **fields)


def table_of(records, start=table.EMPTY, dropped=None):
    return start.changed(SUBJECT, [(one, 1, packed_terms(SUBJECT, one)) for one in records], dropped)


def recalled(records, query, top_k=10):
    """The results, by keywords and cues alone."""
    rows, cues, every = table_of(records), read_cues(query, NOW), np.ones(len(records), bool)
    ranking = Ranking(Draft(view_of([Part(SUBJECT, rows, every, every)], cues), cues, NOW, fitted()), None)
    by_number = {record.number: record for record in records}
    places = best(ranking.total, every, len(records)).tolist()
    hits = [Hit(SUBJECT, by_number[rows.rows["number"][place]], place) for place in places]
    return settled(hits, ranking, top_k, 0, explain=True)
