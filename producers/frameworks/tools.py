"""`recall_memory` and `remember` as function-calling tools, with a dispatcher."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import orjson
from pydantic import Field

from mnemolog.producers.http.calls import Calls
from mnemolog.producers.http.client import AsyncClient, Client
from mnemolog.producers.http.plan import Plan, call, with_methods
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import Id, Request, parse

T = TypeVar("T")
Style = Literal["chat", "responses", "anthropic"]

NOTHING_FOUND = "No memories match."
UNAVAILABLE = "Memory is unavailable at the moment. Go on without it."
# What a model is told of a write, by the outcome's status.
TOLD = {
    "applied": "Remembered.",
    "accepted": "Received. It will be stored shortly.",
    "ignored": "Not stored: it holds nothing to remember.",
    "pending": "Held for a review. It will not be recalled until that approves it.",
    "quarantined": "Held for a review. It will not be recalled until that approves it.",
    "unconfirmed": UNAVAILABLE,
}

_Words = Annotated[str, Field(pattern=r"\S")]


class _Recall(Request):
    query: _Words


class _Remember(Request):
    text: _Words


class _Scope(Request):
    user_id: Id
    session_id: Id | None


# The name, what it is for, and its one argument. The user is no argument: a model must not choose one.
_TOOLS = (
    (
        "recall_memory",
        "Search what is remembered about this user from earlier conversations. Use it before answering "
        "anything that may depend on their preferences, circumstances or past requests.",
        ("query", "A question or a few keywords, in the user's language."),
    ),
    (
        "remember",
        "Store a lasting fact, preference or decision of this user's, for later conversations. A new value "
        "replaces the old one.",
        ("text", "One self-contained statement, as the user would say it: 'I am allergic to peanuts'."),
    ),
)


class _Tools:
    def __init__(self, client: Calls, user_id: str, session_id: str | None, max_tokens: int | None) -> None:
        self._calls = client
        self._scope = parse(_Scope, {"user_id": user_id, "session_id": session_id})
        self._max_tokens = max_tokens

    @staticmethod
    def definitions(style: Style = "chat") -> list[dict[str, Any]]:
        """For the `tools` of OpenAI's Chat Completions, of its Responses API, or of Anthropic's Messages."""
        if style not in ("chat", "responses", "anthropic"):
            raise InvalidRequest("style: is one of chat, responses, anthropic")
        found: list[dict[str, Any]] = []
        for name, description, (argument, meaning) in _TOOLS:
            named = {"name": name, "description": description}
            schema = {
                "type": "object",
                "properties": {argument: {"type": "string", "description": meaning}},
                "required": [argument],
                "additionalProperties": False,
            }
            function = named | {"parameters": schema, "strict": True}
            forms: dict[str, dict[str, Any]] = {
                "chat": {"type": "function", "function": function},
                "responses": {"type": "function", **function},
                "anthropic": named | {"input_schema": schema},
            }
            found.append(forms[style])
        return found

    @staticmethod
    def handles(name: str) -> bool:
        """Whether a call is for one of these tools."""
        return any(name == tool[0] for tool in _TOOLS)

    @call
    def dispatch(self, name: str, arguments: str | Mapping[str, Any]) -> Plan[str]:
        """Carry out a model's call, and give the text to answer it with.

        The model's own mistakes are answered in words, so that it can try again. Other errors are raised.
        """
        if not self.handles(name):
            return "Error: there is no such tool. The memory tools are recall_memory and remember."
        try:
            given = orjson.loads(arguments) if isinstance(arguments, str) else dict(arguments)
            if name == "remember":
                return (yield from self._remember(parse(_Remember, given).text))
            return (yield from self._recall(parse(_Recall, given).query))
        except orjson.JSONDecodeError:
            return "Error: the arguments are not valid JSON."
        except InvalidRequest as error:
            return f"Error: {error}"

    def _remember(self, text: str) -> Plan[str]:
        outcome = yield from Calls.remember.plan(self._calls, text, **self._scope.model_dump())
        return TOLD.get(outcome.status) or f"Not stored: {outcome.reason}"

    def _recall(self, query: str) -> Plan[str]:
        options: dict[str, Any] = self._scope.model_dump() | {"max_tokens": self._max_tokens}
        found = yield from Calls.recall.plan(self._calls, query, **options)
        return found.context or (UNAVAILABLE if "service" in found.degraded else NOTHING_FOUND)


@with_methods
class MemoryTools(_Tools):
    """One user's memory, as tools for a model. `max_tokens` bounds what a recall answers with."""

    def __init__(
        self,
        client: Client | None = None,
        *,
        user_id: str,
        session_id: str | None = None,
        max_tokens: int | None = None,
    ) -> None:
        self._client = client or Client()
        super().__init__(self._client, user_id, session_id, max_tokens)

    def _run(self, plan: Plan[T]) -> T:
        return self._client._run(plan)


@with_methods
class AsyncMemoryTools(_Tools):
    """`MemoryTools` for asyncio: `dispatch` is awaited."""

    def __init__(
        self,
        client: AsyncClient | None = None,
        *,
        user_id: str,
        session_id: str | None = None,
        max_tokens: int | None = None,
    ) -> None:
        self._client = client or AsyncClient()
        super().__init__(self._client, user_id, session_id, max_tokens)

    async def _await(self, plan: Plan[T]) -> T:
        return await self._client._await(plan)
