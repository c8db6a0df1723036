"""A client for any OpenAI-compatible chat endpoint. No prompt or answer enters an error or a log."""

import contextlib
import time
from collections.abc import Callable
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from mnemolog.language.endpoint import Endpoint, EndpointFault
from mnemolog.language.tokens import count_tokens
from mnemolog.schemas.errors import MnemologError
from mnemolog.schemas.network import backoff

Shape = TypeVar("Shape", bound=BaseModel)
Result = TypeVar("Result")

_LONGEST_WAIT = 30.0
_LARGEST_ANSWER = 4_000_000
_MALFORMED_REQUEST = (400, 422)
# A reasoning model's thoughts count against `max_tokens`. One that ran out before it answered gets this more.
_THINKING_TOKENS = 4096
_TEMPLATE_TOKENS = 50  # for the marks that a server puts around the messages


class ModelFailed(MnemologError):
    """The model gave no usable answer. Go on without it, or try again later.

    `cause` is `timeout`, `unreachable`, `rate-limited`, `server-error`, `refused`, `bad-answer`,
    `broken-json`, `cut-off` or `too-long`.
    """

    code = "model-failed"
    http_status = 502

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(f"the chat model failed: {cause}" + (f" (HTTP {status})" if status else ""))
        self.cause = cause


class ChatModel:
    """`url` is the API's base, such as `http://127.0.0.1:11434/v1`. Safe to share between threads.

    `timeout` here bounds each attempt. A call's own `timeout` bounds the call, with all of its retries.
    A prompt that does not fit `context_tokens` with its answer is not sent: Ollama would cut it in silence.
    """

    def __init__(
        self,
        url: str,
        model: str,
        api_key: str | None = None,
        timeout: float = 60.0,
        *,
        context_tokens: int = 4096,
        attempts: int = 3,
        backoff: float = 0.5,
    ) -> None:
        self.model, self._context_tokens = model, context_tokens
        self._timeout, self._attempts, self._backoff = timeout, attempts, backoff
        self._endpoint = Endpoint(url, api_key, _LARGEST_ANSWER)
        # What earlier calls learned of the server.
        self._refused: frozenset[str] = frozenset()
        self._thinking_tokens = 0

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
        request = self._request(with_schema(system, schema), user, max_tokens)
        request["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": schema.model_json_schema()},
        }
        return self._ask(request, lambda text, cut: _read_json(text, cut, schema), timeout)

    def room(self, system: str, max_tokens: int) -> int:
        """The tokens that are left for the user's message."""
        return self._context_tokens - _TEMPLATE_TOKENS - count_tokens(system) - max_tokens

    def close(self) -> None:
        self._endpoint.close()

    def _request(self, system: str, user: str, max_tokens: int) -> dict[str, Any]:
        system, user = (text.encode(errors="replace").decode() for text in (system, user))
        if count_tokens(user) > self.room(system, max_tokens):
            raise ModelFailed("too-long")
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        return {"model": self.model, "messages": messages, "max_tokens": max_tokens, "temperature": 0}

    def _ask(
        self, request: dict[str, Any], read: Callable[[str, bool], Result], timeout: float | None
    ) -> Result:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        for attempt in range(self._attempts):
            try:
                return read(*self._attempt(request, min(deadline, time.monotonic() + self._timeout)))
            except EndpointFault as caught:
                fault = caught
            wait = max(fault.retry_after, backoff(attempt + 1, self._backoff, _LONGEST_WAIT))
            too_late = wait > min(_LONGEST_WAIT, deadline - time.monotonic())
            if fault.cause == "refused" or attempt == self._attempts - 1 or too_late:
                break
            _vary(request, fault.cause)
            time.sleep(wait)
        # Raised outside the handler, so that no chained error carries the prompt or the answer.
        raise ModelFailed(fault.cause, fault.status)

    def _attempt(self, request: dict[str, Any], deadline: float) -> tuple[str, bool]:
        """The answer's text, and whether it was cut off."""
        refused = self._refused
        while True:
            sent = request | {"max_tokens": request["max_tokens"] + self._thinking_tokens}
            sent = _without(sent, refused)
            try:
                answer = self._endpoint.call("chat", sent, deadline)
                break
            except EndpointFault as fault:
                if fault.status not in _MALFORMED_REQUEST or not (option := _suspect(sent, fault.body)):
                    raise
                refused |= {option}
        # Only a success shows that the options were at fault, and not the prompt.
        self._refused |= refused
        try:
            choice = answer["choices"][0]
            text = (choice["message"]["content"] or "").strip()
        except (LookupError, TypeError, AttributeError):
            raise EndpointFault("bad-answer") from None
        if text.startswith("<think>"):  # some servers leave a model's reasoning in its answer
            text = text.partition("</think>")[2].strip()
        cut = choice.get("finish_reason") == "length"
        if cut and not text:
            self._thinking_tokens = _THINKING_TOKENS
        return text, cut


def with_schema(system: str, schema: type[BaseModel]) -> str:
    """For servers that ignore `response_format`, or refuse it."""
    shape = orjson.dumps(schema.model_json_schema()).decode()
    return f"{system}\n\nAnswer with only a JSON object of this JSON Schema: {shape}"


def _read_text(text: str, cut: bool) -> str:
    if not text:
        raise EndpointFault("cut-off" if cut else "bad-answer")
    return text


def _read_json(text: str, cut: bool, schema: type[Shape]) -> Shape:
    # Models often put the object in a code fence, or a sentence before it.
    for candidate in (text, text[text.find("{") : text.rfind("}") + 1]):
        with contextlib.suppress(ValidationError):
            return schema.model_validate_json(candidate)
    raise EndpointFault("cut-off" if cut else "broken-json")


def _vary(request: dict[str, Any], cause: str) -> None:
    """At temperature 0 the same request would get the same broken answer."""
    if cause == "cut-off":
        request["max_tokens"] *= 2
    elif cause == "broken-json":
        request["temperature"] = 0.3


def _suspect(request: dict[str, Any], refusal: str) -> str | None:
    """The option to give up next, of those that not every server takes."""
    if "max_tokens" in request and "max_completion_tokens" in refusal:
        return "max_tokens"
    if "temperature" in request and "temperature" in refusal:
        return "temperature"
    return str(request["response_format"]["type"]) if "response_format" in request else None


def _without(request: dict[str, Any], refused: frozenset[str]) -> dict[str, Any]:
    sent = {name: value for name, value in request.items() if name not in refused}
    if "max_tokens" in refused:
        sent["max_completion_tokens"] = request["max_tokens"]
    if "json_object" in refused:
        sent.pop("response_format", None)
    elif "json_schema" in refused and "response_format" in sent:
        sent["response_format"] = {"type": "json_object"}
    return sent
