"""A connection to an OpenAI-compatible endpoint, for chat and for embeddings."""

import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

import orjson

from mnemolog.schemas.network import check_may_send, is_loopback, retry_after

# The library adds headers that describe this machine, and others from OPENAI_* variables. None is sent.
# The last one here only tells the library itself to leave the answer unread.
_SENT_HEADERS = (
    "host",
    "accept",
    "accept-encoding",
    "content-type",
    "content-length",
    "x-stainless-raw-response",
)
_CAUSES = {408: "timeout", 429: "rate-limited"}


@dataclass
class EndpointFault(Exception):
    """`body` may quote the input: search it, but never pass it on."""

    cause: str
    status: int | None = None
    retry_after: float = 0.0
    body: str = field(default="", repr=False)

    def __str__(self) -> str:
        return self.cause + (f" (HTTP {self.status})" if self.status else "")


class Endpoint:
    """`url` is the API's base, such as `http://127.0.0.1:11434/v1`, and may have a query, as Azure's do.

    It is safe to share between threads. Callers retry, since the library's retries know no deadline.
    """

    def __init__(self, url: str, api_key: str | None, largest_answer: int) -> None:
        import openai  # It takes a second to import, and most deployments name no endpoint.

        def keep_our_headers(request: Any) -> None:
            for name in set(request.headers) - set(_SENT_HEADERS):
                del request.headers[name]
            request.headers["User-Agent"] = "mnemolog"
            if api_key:
                request.headers["Authorization"] = f"Bearer {api_key}"

        base, _, query = url.partition("?")
        self._largest_answer = largest_answer
        self._client = openai.OpenAI(
            base_url=base,
            default_query=dict(parse_qsl(query)),
            api_key="set by the hook",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(
                event_hooks={"request": [keep_our_headers]},
                follow_redirects=False,
                trust_env=not is_loopback(url),
            ),
        )
        self._calls: dict[str, Any] = {
            "chat": self._client.chat.completions.with_streaming_response.create,
            "embeddings": self._client.embeddings.with_streaming_response.create,
        }

    def call(self, api: str, request: dict[str, Any], deadline: float) -> Any:
        """The answer's JSON. `deadline` is on the monotonic clock."""
        import httpx2
        import openai

        check_may_send()
        body, left = bytearray(), deadline - time.monotonic()
        if left <= 0:
            raise EndpointFault("timeout")
        try:
            with self._calls[api](**request, timeout=left) as answer:
                # The library's time-out is for each read, so a server that trickles would never meet it.
                for chunk in answer.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise EndpointFault("timeout")
                    if len(body) > self._largest_answer:
                        raise EndpointFault("bad-answer")
            return orjson.loads(body)
        except openai.APIStatusError as error:
            status, wait = error.status_code, retry_after(error.response.headers.get("Retry-After"))
            cause = _CAUSES.get(status, "server-error" if status >= 500 else "refused")
            fault = EndpointFault(cause, status, wait or 0.0, error.message)
        except (openai.APITimeoutError, httpx2.TimeoutException):
            fault = EndpointFault("timeout")
        except (openai.APIConnectionError, httpx2.HTTPError):
            fault = EndpointFault("unreachable")
        except orjson.JSONDecodeError:
            fault = EndpointFault("bad-answer")
        # Raised outside the handler, so that no chained error carries the request or the answer.
        raise fault

    def close(self) -> None:
        self._client.close()
