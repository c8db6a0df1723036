"""A corpus as recall sees it, in one process: the real rules, reader and ranking, with no stores."""

import json
import sqlite3
from datetime import UTC, datetime
from functools import cache, cached_property, partial

import numpy as np
from msgspec.structs import replace

from mnemolog.infra.settings import Settings
from mnemolog.language.indexing import embedding_text, packed_terms
from mnemolog.language.models import load_embedder, load_reranker
from mnemolog.memory.decide import decide
from mnemolog.memory.findings import is_readable
from mnemolog.memory.state import State
from mnemolog.perception.perceive import perceive
from mnemolog.perception.reader import Reader
from mnemolog.recall.cache import table
from mnemolog.recall.cache.subjects import CachedSubject
from mnemolog.recall.optional_models import RERANKED, passage, rescored
from mnemolog.recall.query import Query, Sizes
from mnemolog.recall.ranking.calibration import language_of, scale_of
from mnemolog.recall.ranking.results import results_of
from mnemolog.recall.ranking.scores import Ranking, Vectors, best
from mnemolog.recall.ranking.weights import FEATURES
from mnemolog.recall.search import hybrid
from mnemolog.recall.search.candidates import Candidates
from mnemolog.schemas.access import Credential
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.recall import RecallRequest
from mnemolog.schemas.record import FINDING
from mnemolog.schemas.sealing import Subject

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SUBJECT = Subject("0" * 32, "fit", "fit", bytes(32))
WRITER = Credential(id="fit", tenant="fit", agent="fit", role="writer", created_at=NOW)
POLICY = Policy()


class Models:
    """The configured models. What they give is kept in the SQLite file `path`, if there is one."""

    def __init__(self, path=None):
        self._settings, self._kept = Settings(), sqlite3.connect(path or ":memory:", timeout=60)
        self.name = self._settings.embedder.model
        self.scale = cache(partial(scale_of, self))
        for name in ("vectors", "topics", "logits"):
            self._kept.execute(f"CREATE TABLE IF NOT EXISTS {name} (text PRIMARY KEY, result)")

    def embed(self, texts):
        found = [
            self._once("vectors", text, lambda text: self._embedder.embed([text]).tobytes()) for text in texts
        ]
        return np.array([np.frombuffer(each, np.float32) for each in found])

    def topics(self, record):
        """Of the reader's findings in a turn."""

        def read(text):
            [reading] = self._reader.read([(text, len(text) - len(record.text))])[1]
            return json.dumps([statement.topic for statement in reading.statements])

        return json.loads(self._once("topics", embedding_text(record), read))

    def rerank(self, query, texts):
        def score(pair):
            return float(self._reranker.score(query, json.loads(pair)[1:])[0])

        return np.array(
            [self._once("logits", json.dumps([query, text]), score) for text in texts], np.float32
        )

    def _once(self, name, text, compute):
        if row := self._kept.execute(f"SELECT * FROM {name} WHERE text = ?", (text,)).fetchone():
            return row[1]
        result = compute(text)
        with self._kept:
            self._kept.execute(f"INSERT OR IGNORE INTO {name} VALUES (?, ?)", (text, result))
        return result

    @cached_property
    def _embedder(self):
        return load_embedder(self.name, self._settings.cache)

    @cached_property
    def _reader(self):
        return Reader(self._embedder)

    @cached_property
    def _reranker(self):
        return load_reranker(self._settings.reranker.model, self._settings.cache)


class Store:
    def __init__(self, corpus, models, records=None):
        self.corpus, self.models = corpus, models
        records = records or with_findings(memories_of(corpus), models)
        self.cached = CachedSubject(records={one.number: (one, 0) for one in records})
        self.table = table.EMPTY.changed(
            SUBJECT, [(one, one.number, packed_terms(SUBJECT, one)) for one in records]
        )
        self.records = [self.cached.records[number][0] for number in self.table["number"]]
        texts = [embedding_text(record) for record in self.records]
        vectors = models.embed(list(filter(None, texts)))
        self.matrix = np.zeros((len(texts), vectors.shape[1]), np.float32)
        self.matrix[self.table["embedded"]] = vectors

    def rank(self, text, time=None, top_k=10, weights=FEATURES, with_vectors=True):
        request = RecallRequest(user_id="fit", query=text, top_k=top_k, time=time, include_superseded=False)
        query = Query.of(request, WRITER.audiences, POLICY, NOW, Sizes())
        subjects = self._subjects(query)
        first = hybrid.first_pass(hybrid.with_year(query, subjects), subjects, weights)
        if not with_vectors:
            return Ranking(first, None)
        passages = query.cues.passages()
        vector = np.array(list(passages.values()), np.float32) @ self.models.embed(list(passages))
        vector /= np.linalg.norm(vector)
        nearest, rows = np.zeros_like(first.eligible), first.rows.table_row
        nearest[best((self.matrix @ vector)[rows], first.rows["embedded"], query.sizes.nearest)] = True
        pool = np.flatnonzero(first.pool(nearest))
        return Ranking(
            first, Vectors(vector, pool, self.matrix[rows[pool]], self.models.scale(language_of(text)))
        )

    def results(self, ranking, rerank=False):
        query = ranking.query
        hits = hybrid.read_best(self._subjects(query), ranking, RERANKED if rerank else query.request.top_k)
        if rerank:
            hits = hits[:RERANKED]
            logits = self.models.rerank(query.cues.question, [passage(hit.record) for hit in hits])
            hits = rescored(hits, ranking, logits)
        return results_of(hits, ranking)

    def _subjects(self, query):
        return [Candidates(None, query, SUBJECT, self.cached, self.table)]


def memories_of(corpus):
    state, current = State(), {}
    for turn in corpus.turns:
        context = EventContext(WRITER, POLICY, NOW, NOW, turn.id.encode())
        for change in decide(state, perceive(Event(**turn.event("fit")), context), context).changes:
            state.evolve(change)
            if change.action != "backfilled":
                current[change.record.id] = change.record
    return [record for record in current.values() if record.status == "active"]


def with_findings(records, models):
    """The ranking needs only a finding's turn and its topic."""
    turns = [one for one in records if is_readable(one)]
    found = [(turn, topic) for turn in turns for topic in models.topics(turn)]
    return records + [
        replace(
            turn,
            id=f"{number:032x}",
            number=number,
            text="",
            intent=FINDING,
            origins=(turn.id,),
            topic=topic,
            corrects=(),
        )
        for number, (turn, topic) in enumerate(found, max(one.number for one in records) + 1)
    ]
