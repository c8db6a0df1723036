"""Embeddings from an OpenAI-compatible endpoint."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mnemolog.schemas.errors import ServiceUnavailable

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_BATCH = 32
_LONGEST = 8000  # characters
_SHORTEST_CUT = 128
# How servers say that an input is longer than the model takes.
_TOO_LONG = (400, 413, 422)


class RemoteEmbedder:
    """`url` is the API's base, such as `http://127.0.0.1:11434/v1`. Nothing is sent before first use.

    It does not retry a failure: recall has a deadline, and the embed processor retries by itself.
    """

    def __init__(self, url: str, model: str, api_key: str | None = None, timeout: float = 30.0) -> None:
        import httpx

        self.name = model
        self._width: int | None = None
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout)

    @property
    def width(self) -> int:
        """Asks the endpoint, unless it has answered before."""
        return self._width or self._fetch(["width"]).shape[1]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        import numpy as np

        if not texts:
            return np.empty((0, self.width), np.float32)
        # Servers refuse an empty input, and JSON cannot carry a lone surrogate.
        plain = [text[:_LONGEST].replace("\0", " ").encode(errors="replace").decode() for text in texts]
        plain = [text.strip() or "." for text in plain]
        return np.concatenate([self._fetch(plain[at : at + _BATCH]) for at in range(0, len(plain), _BATCH)])

    def close(self) -> None:
        self._http.close()

    def _fetch(self, texts: list[str]) -> NDArray[np.float32]:
        import httpx
        import numpy as np

        request = {"model": self.name, "input": texts, "encoding_format": "float"}
        try:
            answer = self._http.post("embeddings", json=request)
        except httpx.HTTPError as error:
            raise ServiceUnavailable(f"the embedding endpoint is away ({type(error).__name__})") from None
        # The model's limit is unknown: halve until it fits, or one long text would block the rest.
        if answer.status_code in _TOO_LONG and texts != ["."]:
            if len(texts) == 1:
                # A short text that is still refused gets a vector of no meaning, and is found by keyword.
                return self._fetch([texts[0][: len(texts[0]) // 2] if len(texts[0]) > _SHORTEST_CUT else "."])
            half = len(texts) // 2
            return np.concatenate([self._fetch(texts[:half]), self._fetch(texts[half:])])
        # An error's body may quote the input, so only its status is passed on.
        if not answer.is_success:
            raise ServiceUnavailable(f"the embedding endpoint answered HTTP {answer.status_code}")
        return self._read(answer.content, len(texts))

    def _read(self, body: bytes, count: int) -> NDArray[np.float32]:
        import numpy as np
        import orjson

        broken = ServiceUnavailable("the embedding endpoint did not answer with one vector for each text")
        try:
            items = orjson.loads(body)["data"]
            by_index = {item.get("index", place): item["embedding"] for place, item in enumerate(items)}
            vectors = np.array([by_index[index] for index in range(count)], np.float32)
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise broken from None
        if len(items) != count or vectors.ndim != 2 or not (np.isfinite(lengths).all() and lengths.all()):
            raise broken
        self._width = self._width or vectors.shape[1]
        if vectors.shape[1] != self._width:
            raise ServiceUnavailable(
                f"the embedding endpoint's vectors changed from {self._width} to {vectors.shape[1]} wide"
            )
        vectors /= lengths
        return vectors
