"""The vector side of a recall. The embedder and Milvus work on other threads, against a deadline."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from mnemolog.language.models import Embedder
from mnemolog.recall.calibration import unrelated_cosine
from mnemolog.recall.holdings import Holding
from mnemolog.recall.run import Run
from mnemolog.recall.table import Scores
from mnemolog.recall.weights import fitted
from mnemolog.schemas.errors import MnemologError
from mnemolog.sinks.milvus import VectorIndex
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.spaces import EmbeddingSpace

_CHECK_SECONDS = 0.25
_RELOAD_SECONDS = 10.0

log = logging.getLogger(__name__)
Result = TypeVar("Result")


def awaited(run: Run, part: str, future: Future[Result], seconds: float) -> Result | None:
    """The result, or None with the loss of `part` noted. An error's message may hold a user's text."""
    try:
        return future.result(max(seconds, 0))
    except (TimeoutError, MnemologError):
        future.cancel()
    except Exception as error:  # noqa: BLE001
        log.warning("recall went on without the %s, which raised %s", part, type(error).__name__)
    run.lose(part)
    return None


class Query(NamedTuple):
    space: EmbeddingSpace
    vector: Future[Scores]


class Nearness:
    def __init__(
        self,
        database: Database,
        vector_index: VectorIndex,
        active_space: Callable[[], EmbeddingSpace | None],
        embedder_of: Callable[[EmbeddingSpace], Embedder],
    ) -> None:
        self.database, self.vector_index = database, vector_index
        self._active_space, self._embedder_of = active_space, embedder_of
        self.stretches: dict[int, float] = {}  # by space; see `Vectors.stretch`
        self._milvus_seen_at = -_CHECK_SECONDS
        # Apart, so that calls which hang on one cannot take the other's threads.
        self._embedding = ThreadPoolExecutor(8, "recall-embed")
        self.searching = ThreadPoolExecutor(16, "recall-milvus")
        self._loading = ThreadPoolExecutor(1, "recall-load")

    def begin(self, run: Run, text: str) -> Query | None:
        """None if vector search is off, or nothing was ever embedded."""
        space = self._active_space() if run.policy.use_vectors else None
        if space is None:
            return None
        return Query(space, self._embedding.submit(self._embed, space, text))

    def check_milvus(self, timeout: float) -> Future[None] | None:
        """So that `degraded` names an outage for a cached subject too. None if Milvus has just answered."""

        def ping() -> None:
            self.vector_index.ping(max(timeout, 0.001))
            self._milvus_seen_at = time.monotonic()

        return (
            None if time.monotonic() - self._milvus_seen_at < _CHECK_SECONDS else self.searching.submit(ping)
        )

    def load(self, holding: Holding, space: EmbeddingSpace) -> None:
        """In the background. After a failure, or while embedding lags, a later recall tries again."""
        if time.monotonic() > holding.index.loading_until:
            holding.index.loading_until = time.monotonic() + _RELOAD_SECONDS
            self._loading.submit(holding.index.load_vectors, self.database, holding.subject, space)

    def close(self) -> None:
        for pool in (self._embedding, self.searching, self._loading):
            pool.shutdown(wait=False, cancel_futures=True)

    def _embed(self, space: EmbeddingSpace, text: str) -> Scores:
        embedder, weights = self._embedder_of(space), fitted()
        vector: Scores = embedder.embed([text])[0]
        if space.model != weights.embedder and space.id not in self.stretches:
            self.stretches[space.id] = (1 - weights.unrelated_cosine) / max(
                1 - unrelated_cosine(embedder), 0.05
            )
        return vector
