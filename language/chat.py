"""A client for any OpenAI-compatible chat endpoint. No prompt or answer enters an error or a log."""

import contextlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
import orjson
from pydantic import BaseModel, ValidationError

from mnemolog.schemas.errors import MnemologError

Shape = TypeVar("Shape", bound=BaseModel)
Result = TypeVar("Result")

_LONGEST_WAIT = 30.0
_LARGEST_ANSWER = 4_000_000
_MALFORMED_REQUEST = (400, 422)


class ModelFailed(MnemologError):
    """The model gave no usable answer. Go on without it, or try again later.

    `cause` is `timeout`, `unreachable`, `rate-limited`, `server-error`, `refused`, `bad-answer`,
    `broken-json` or `cut-off`.
    """

    code = "model-failed"
    http_status = 502

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(f"the chat model failed: {cause}" + (f" (HTTP {status})" if status else ""))
        self.cause = cause


@dataclass
class _Fault(Exception):
    cause: str
    status: int | None = None
    retry_after: float = 0.0


class ChatModel:
    """`url` is the API's base, such as `http://127.0.0.1:11434/v1`. Safe to share between threads.

    `timeout` here bounds each attempt. A call's own `timeout` bounds the call, with all of its retries.
    """

    def __init__(
        self,
        url: str,
        model: str,
        api_key: str | None = None,
        timeout: float = 60.0,
        *,
        attempts: int = 3,
        backoff: float = 0.5,
    ) -> None:
        self.model = model
        self._timeout, self._attempts, self._backoff = timeout, attempts, backoff
        headers = {"Content-Type": "application/json"}
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        self._http = httpx.Client(base_url=url, headers=headers)

    def complete(
        self, system: str, user: str, *, max_tokens: int = 1024, timeout: float | None = None
    ) -> str:
        """Text that reached `max_tokens` is returned as it is."""
        return self._ask(self._request(system, user, max_tokens), _read_text, timeout)

    def complete_json(
        self,
        system: str,
        user: str,
        schema: type[Shape],
        *,
        max_tokens: int = 1024,
        timeout: float | None = None,
    ) -> Shape:
        """An answer that was cut off is asked for again with twice the `max_tokens`."""
        shape = schema.model_json_schema()
        # Also in the prompt, for servers that ignore `response_format` or refuse it.
        system += f"\n\nAnswer with only a JSON object of this JSON Schema: {orjson.dumps(shape).decode()}"
        request = self._request(system, user, max_tokens)
        request["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": shape},
        }
        return self._ask(request, lambda text, cut: _read_json(text, cut, schema), timeout)

    def close(self) -> None:
        self._http.close()

    def _request(self, system: str, user: str, max_tokens: int) -> dict[str, Any]:
        turns = {"system": system, "user": user}
        messages = [
            {"role": role, "content": turns[role].encode(errors="replace").decode()} for role in turns
        ]
        return {"model": self.model, "messages": messages, "max_tokens": max_tokens, "temperature": 0}

    def _ask(
        self, request: dict[str, Any], read: Callable[[str, bool], Result], timeout: float | None
    ) -> Result:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        for attempt in range(self._attempts):
            try:
                return read(*self._attempt(request, min(deadline, time.monotonic() + self._timeout)))
            except _Fault as caught:
                fault = caught
            wait = max(fault.retry_after, self._backoff * 2**attempt * random.uniform(0.5, 1))
            too_late = wait > min(_LONGEST_WAIT, deadline - time.monotonic())
            if fault.cause == "refused" or attempt == self._attempts - 1 or too_late:
                break
            _vary(request, fault.cause)
            time.sleep(wait)
        # Raised outside the handler, so that no chained error carries the prompt or the answer.
        raise ModelFailed(fault.cause, fault.status)

    def _attempt(self, request: dict[str, Any], deadline: float) -> tuple[str, bool]:
        """The answer's text, and whether it was cut off."""
        answer, body = self._post(request, deadline)
        while answer.status_code in _MALFORMED_REQUEST and _simplify(request, body):
            answer, body = self._post(request, deadline)
        status = answer.status_code
        if not answer.is_success:
            cause = {408: "timeout", 429: "rate-limited"}.get(
                status, "server-error" if status >= 500 else "refused"
            )
            raise _Fault(cause, status, _seconds(answer.headers.get("Retry-After", "0")))
        try:
            choice = orjson.loads(body)["choices"][0]
            text = (choice["message"]["content"] or "").strip()
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _Fault("bad-answer") from None
        if text.startswith("<think>"):  # some servers leave a model's reasoning in its answer
            text = text.partition("</think>")[2].strip()
        return text, choice.get("finish_reason") == "length"

    def _post(self, request: dict[str, Any], deadline: float) -> tuple[httpx.Response, bytes]:
        body, left = bytearray(), deadline - time.monotonic()
        if left <= 0:
            raise _Fault("timeout")
        try:
            with self._http.stream(
                "POST", "chat/completions", content=orjson.dumps(request), timeout=left
            ) as answer:
                # httpx's time-out is for each read, so a server that trickles would never meet it.
                for chunk in answer.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise _Fault("timeout")
                    if len(body) > _LARGEST_ANSWER:
                        raise _Fault("bad-answer")
        except httpx.TimeoutException:
            raise _Fault("timeout") from None
        except httpx.HTTPError:
            raise _Fault("unreachable") from None
        return answer, bytes(body)


def _read_text(text: str, cut: bool) -> str:
    if not text:
        raise _Fault("cut-off" if cut else "bad-answer")
    return text


def _read_json(text: str, cut: bool, schema: type[Shape]) -> Shape:
    # Models often put the object in a code fence, or a sentence before it.
    for candidate in (text, text[text.find("{") : text.rfind("}") + 1]):
        with contextlib.suppress(ValidationError):
            return schema.model_validate_json(candidate)
    raise _Fault("cut-off" if cut else "broken-json")


def _vary(request: dict[str, Any], cause: str) -> None:
    """At temperature 0 the same request would get the same broken answer."""
    if cause == "cut-off":
        request["max_tokens" if "max_tokens" in request else "max_completion_tokens"] *= 2
    elif cause == "broken-json" and "temperature" in request:
        request["temperature"] = 0.3


def _simplify(request: dict[str, Any], refusal: bytes) -> bool:
    """Gives up one option that not every server takes. False if there is none left to give up."""
    if "max_tokens" in request and b"max_completion_tokens" in refusal:
        request["max_completion_tokens"] = request.pop("max_tokens")
    elif "temperature" in request and b"temperature" in refusal:
        del request["temperature"]
    elif "response_format" not in request:
        return False
    elif request["response_format"]["type"] == "json_schema":
        request["response_format"] = {"type": "json_object"}
    else:
        del request["response_format"]
    return True


def _seconds(retry_after: str) -> float:
    """The header gives seconds or a date."""
    with contextlib.suppress(ValueError):
        return max(0.0, float(retry_after))
    with contextlib.suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0
