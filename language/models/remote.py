"""Embeddings from an OpenAI-compatible endpoint."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mnemolog.language.endpoint import Endpoint, EndpointFault
from mnemolog.schemas.errors import ServiceUnavailable

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_BATCH = 32
_LONGEST = 8000  # characters
_SHORTEST_CUT = 128
# How servers say that an input is longer than the model takes.
_TOO_LONG = (400, 413, 422)
_PROBE = ["."]
_LARGEST_ANSWER = 64_000_000
_LONGEST_WAIT = 300.0

logger = logging.getLogger(__name__)


class RemoteEmbedder:
    """`url` is the API's base, such as `http://127.0.0.1:11434/v1`. Nothing is sent before first use.

    It does not retry a failure: recall has a deadline, and the embed processor retries by itself.
    Until a `Retry-After` has passed, it fails without sending anything.
    """

    def __init__(self, url: str, model: str, api_key: str | None = None, timeout: float = 30.0) -> None:
        self.name = model
        self._width: int | None = None
        self._endpoint = Endpoint(url, api_key, _LARGEST_ANSWER)
        self._timeout = timeout
        self._not_before = 0.0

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
        self._endpoint.close()

    def _fetch(self, texts: list[str]) -> NDArray[np.float32]:
        import numpy as np

        if (wait := self._not_before - time.monotonic()) > 0:
            raise ServiceUnavailable(f"the embedding endpoint asked for a pause; {wait:.0f} s remain")
        answer = self._post(texts)
        # Some servers answer 500 for a text that they cannot embed. It is the text's fault, and no outage,
        # if the server embeds another and then fails on this one again.
        failed = isinstance(answer, EndpointFault) and answer.status == 500 and not answer.retry_after
        if suspect := failed and not isinstance(self._post(_PROBE), EndpointFault):
            answer = self._post(texts)
        if not isinstance(answer, EndpointFault):
            return self._read(answer, len(texts))
        if texts == _PROBE or not (answer.status in _TOO_LONG or (suspect and answer.status == 500)):
            self._not_before = time.monotonic() + min(answer.retry_after, _LONGEST_WAIT)
            raise ServiceUnavailable(f"the embedding endpoint failed: {answer}")
        # The model's limit is unknown: halve until it fits, or one text would block the rest.
        if half := len(texts) // 2:
            return np.concatenate([self._fetch(texts[:half]), self._fetch(texts[half:])])
        if len(texts[0]) > _SHORTEST_CUT:
            return self._fetch([texts[0][: len(texts[0]) // 2]])
        placeholder = self._fetch(_PROBE)
        logger.warning("The embedding endpoint refuses one text, so only keywords will find it: %s", answer)
        return placeholder

    def _post(self, texts: list[str]) -> Any:
        """The answer's JSON, or the fault."""
        request = {"model": self.name, "input": texts, "encoding_format": "float"}
        try:
            return self._endpoint.call("embeddings", request, time.monotonic() + self._timeout)
        except EndpointFault as fault:
            return fault

    def _read(self, answer: Any, count: int) -> NDArray[np.float32]:
        import numpy as np

        broken = ServiceUnavailable("the embedding endpoint did not answer with one vector for each text")
        try:
            items = answer["data"]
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
