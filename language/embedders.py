"""The embedders of one process, each loaded at its first use."""

import threading
from pathlib import Path

from mnemolog.language.models import Embedder, RemoteEmbedder, load_embedder

# The active model, and the one that a re-embedding is moving to.
_MOST_LOADED = 2


class Embedders:
    def __init__(self, cache: Path, api_key: str | None, threads: int) -> None:
        self._cache = cache
        self._api_key = api_key
        self._threads = threads
        self._lock = threading.Lock()
        self._loaded: dict[tuple[str, str | None], Embedder] = {}

    def get(self, model: str, url: str | None) -> Embedder:
        if found := self._loaded.get((model, url)):
            return found
        with self._lock:
            if (model, url) not in self._loaded:
                if url is None:
                    embedder = load_embedder(model, self._cache, self._threads)
                else:
                    embedder = RemoteEmbedder(url, model, self._api_key)
                self._loaded = dict([*self._loaded.items(), ((model, url), embedder)][-_MOST_LOADED:])
            return self._loaded[model, url]
