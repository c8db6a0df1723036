"""Each system behind the same three calls. A peer is imported only in its own environment.

Every peer stores into Postgres with pgvector, runs in the caller's process with no language model, and embeds
with mnemolog's default embedder on all cores. A turn is given to it as "date, speaker: text".
"""

import asyncio
import os
import tempfile
from collections import defaultdict
from functools import cache

from benchmarks.settling import settle
from mnemolog.infra.settings import load_settings
from mnemolog.language.models import load_embedder, load_reranker
from mnemolog.sinks.cores import usable_cores

TOP_K = 10
BATCH = 100


@cache
def embedder():
    settings = load_settings()
    return load_embedder(settings.embedder.model, settings.cache, usable_cores())


def embed(texts):
    return embedder().embed(list(texts)).tolist()


def worded(turn):
    return f"{turn.time:%d %B %Y}, {turn.speaker or turn.role}: {turn.text}"


def batches(users):
    for user, turns in users.items():
        for start in range(0, len(turns), BATCH):
            yield user, turns[start : start + BATCH]


class Peer:
    def ingest(self, users):
        """Returns once all is recallable."""
        for user, turns in batches(users):
            self.write(user, turns)

    def settle(self):
        """Returns once all has its vector. A peer embeds before it answers."""


class Mem0(Peer):
    def __init__(self, postgres):
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=tempfile.mkdtemp(), OPENAI_API_KEY="unused")
        from mem0 import Memory

        store = {"connection_string": postgres, "embedding_model_dims": embedder().width, "hnsw": False}
        self._memory = Memory.from_config({"vector_store": {"provider": "pgvector", "config": store}})
        self._memory.embedding_model = self

    def embed(self, text, _=None):
        return embed([text])[0]

    def embed_batch(self, texts, _=None):
        return embed(texts)

    def write(self, user, turns):
        for turn in turns:
            self._memory.add(worded(turn), user_id=user, metadata={"turn": turn.id}, infer=False)

    def recall(self, user, query, time=None):
        found = self._memory.search(query, top_k=TOP_K, filters={"user_id": user}, threshold=0)
        return [each["metadata"]["turn"] for each in found["results"]]


class LangGraph(Peer):
    def __init__(self, postgres):
        from langgraph.store.postgres import PostgresStore

        index = {
            "dims": embedder().width,
            "embed": embed,
            "fields": ["text"],
            "ann_index_config": {"kind": "flat"},
        }
        self._opened = PostgresStore.from_conn_string(postgres, index=index)
        self._store = self._opened.__enter__()
        self._store.setup()

    def write(self, user, turns):
        from langgraph.store.base import PutOp

        self._store.batch([PutOp((user,), turn.id, {"text": worded(turn)}) for turn in turns])

    def recall(self, user, query, time=None):
        return [item.key for item in self._store.search((user,), query=query, limit=TOP_K)]


class Hindsight(Peer):
    """Without its reranker, graph search and time search."""

    OFF = ("ENABLE_GRAPH_RETRIEVAL", "ENABLE_TEMPORAL_RETRIEVAL")

    def __init__(self, postgres):
        off = (*self.OFF, "ENABLE_OBSERVATIONS", "OTEL_TRACES_ENABLED")
        chosen = {"LLM_PROVIDER": "none", "RERANKER_PROVIDER": "rrf", **dict.fromkeys(off, "false")}
        os.environ.update({f"HINDSIGHT_API_{name}": value for name, value in chosen.items()})
        os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # else its import fetches a price list
        from hindsight_api import MemoryEngine, RequestContext
        from hindsight_api.engine.embeddings import Embeddings

        class Local(Embeddings):
            provider_name, dimension = "local", embedder().width

            async def initialize(self):
                pass

            async def encode(self, texts):
                return embed(texts)

        self._written = defaultdict(dict)
        self._run, self._context = asyncio.new_event_loop().run_until_complete, RequestContext()
        self._engine = MemoryEngine(
            postgres, embeddings=Local(), cross_encoder=self._reranker(), skip_llm_verification=True
        )
        self._run(self._engine.initialize())

    def _reranker(self):
        return None

    def write(self, user, turns):
        self._written[user] |= {worded(turn): turn.id for turn in turns}
        items = [{"content": worded(t), "event_date": t.time, "metadata": {"turn": t.id}} for t in turns]
        self._run(self._engine.retain_batch_async(user, items, request_context=self._context))

    def recall(self, user, query, time=None):
        """Its default budget of tokens would leave fewer than ten long turns.

        Only its time search is told when the question is asked: without a reranker, the preference for recent
        turns that comes with the date outweighs the match.
        """
        options = {
            "max_tokens": 200_000,
            "question_date": None if self.OFF else time,
            "request_context": self._context,
        }
        found = self._run(self._engine.recall_async(user, query, _quiet=True, **options))
        return list(dict.fromkeys(self._turn_of(user, fact) for fact in found.results))[:TOP_K]

    def _turn_of(self, user, fact):
        """What only its graph search found comes without metadata."""
        if fact.metadata:
            return fact.metadata["turn"]
        return next(id for text, id in self._written[user].items() if fact.text.strip()[:200] in text)


class HindsightFull(Hindsight):
    """With all of its searches, and with mnemolog's optional cross-encoder as its reranker."""

    OFF = ()

    def _reranker(self):
        from hindsight_api.engine.cross_encoder import CrossEncoderModel

        settings = load_settings()
        model = load_reranker(settings.reranker.model, settings.cache, usable_cores())

        class Local(CrossEncoderModel):
            provider_name = "local"

            async def initialize(self):
                pass

            async def _predict(self, pairs):
                return model.score(pairs[0][0], [text for _, text in pairs]).tolist() if pairs else []

        return Local()


class Mnemolog:
    """Bulk goes through `Producer`; single writes and recalls go over HTTP."""

    def __init__(self, _):
        from mnemolog import Client, Producer

        self._client, self.producer = Client(timeout=60), Producer()

    def ingest(self, users):
        last = {
            user: self.producer.emit(**turn.event(user)) for user, turns in users.items() for turn in turns
        }
        for delivery in last.values():
            assert delivery.outcome(120).status != "accepted"

    def settle(self):
        settle(self._client)

    def write(self, user, turns):
        self._client.send([turn.event(user) for turn in turns], wait=True)

    def recall(self, user, query, time=None):
        return [
            memory.event_id
            for memory in self._client.recall(query, user_id=user, top_k=TOP_K, time=time).memories
        ]


SYSTEMS = {
    "mnemolog": Mnemolog,
    "mem0": Mem0,
    "hindsight": Hindsight,
    "hindsight_full": HindsightFull,
    "langgraph": LangGraph,
}
