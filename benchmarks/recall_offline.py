"""A corpus as recall sees it, in one process: the real rules and the real ranking, with no stores."""

import pickle
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from mnemolog.infra.settings import Settings
from mnemolog.language.indexing import embedding_text, packed_terms
from mnemolog.language.models import load_embedder, load_reranker
from mnemolog.memory.decide import decide
from mnemolog.memory.state import State
from mnemolog.perception.perceive import perceive
from mnemolog.recall.cache import table
from mnemolog.recall.cache.table import Selection
from mnemolog.recall.query import Query, Sizes
from mnemolog.recall.ranking.results import Hit, results_of
from mnemolog.recall.ranking.scores import FirstPass, Ranking, Vectors, best
from mnemolog.schemas.access import Credential
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.recall import RecallRequest
from mnemolog.schemas.sealing import Subject

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SUBJECT = Subject("0" * 32, "fit", "fit", bytes(32))
WRITER = Credential(id="fit", tenant="fit", agent="fit", role="writer", created_at=NOW)


class Models:
    """The default models. What they give is kept in the file `path`, if there is one."""

    def __init__(self, path):
        self._path, self.settings = path, Settings()
        self._known = pickle.loads(path.read_bytes()) if path and path.exists() else {}

    def embed(self, texts):
        if missing := [text for text in texts if text not in self._known]:
            self._known.update(zip(missing, self._embedder.embed(missing), strict=True))
        return np.array([self._known[text] for text in texts])

    def rerank(self, query, texts):
        if missing := [text for text in texts if (query, text) not in self._known]:
            scores = self._reranker.score(query, missing).tolist()
            self._known.update(zip(((query, text) for text in missing), scores, strict=True))
        return np.array([self._known[query, text] for text in texts], np.float32)

    def save(self):
        if self._path:
            self._path.write_bytes(pickle.dumps(self._known))

    @cached_property
    def _embedder(self):
        return load_embedder(self.settings.embedder.model, self.settings.cache)

    @cached_property
    def _reranker(self):
        return load_reranker(self.settings.reranker.model, self.settings.cache)


class Store:
    def __init__(self, corpus, models):
        self.corpus, self.models = corpus, models
        active = {one.number: one for one in _memories(corpus) if one.status == "active"}
        added = [(one, 1, packed_terms(SUBJECT, one)) for one in active.values() if one.kind != "working"]
        self.table = table.EMPTY.changed(SUBJECT, added)
        self.records = [active[number] for number in self.table["number"]]
        self.events = np.array([record.event_id for record in self.records])
        self.matrix = models.embed([embedding_text(record) for record in self.records])

    def rank(self, query, weights, with_vectors=True):
        asked, everything = query_of(query), np.ones(len(self.records), bool)
        first = FirstPass(Selection([(SUBJECT, self.table, everything)]), everything, asked, weights)
        [vector] = self.models.embed([asked.cues.text])
        nearest = np.zeros_like(everything)
        nearest[best(self.matrix @ vector, everything, asked.sizes.nearest)] = True
        pool = np.flatnonzero(first.pool(nearest, first.shortlist(0)))
        return Ranking(first, Vectors(vector, pool, self.matrix[pool]) if with_vectors else None)

    def hits(self, ranking, count):
        places = best(ranking.total, ranking.eligible, count).tolist()
        return [Hit(SUBJECT, self.records[place], place) for place in places]

    def results(self, ranking, top_k, hits=None):
        """The event behind each result."""
        hits = self.hits(ranking, 2 * top_k) if hits is None else hits
        return [
            hit.record.event_id for hit in results_of(hits, ranking, query_of(ranking.first.cues.text, top_k))
        ]


def query_of(text, top_k=10):
    request = RecallRequest(user_id="fit", query=text, top_k=top_k)
    return Query.of(request, WRITER.audiences, Policy(), NOW, Sizes())


def _memories(corpus):
    state, policy, current = State(), Policy(), {}
    for turn in corpus.turns:
        context = EventContext(WRITER, policy, NOW, NOW, turn.id.encode())
        for change in decide(state, perceive(Event(**turn.event("fit")), context), context).changes:
            state.evolve(change)
            if change.action != "backfilled":
                current[change.record.id] = change.record
    return current.values()
