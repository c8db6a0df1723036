"""A call, described once and free of I/O, for both `Client` and `AsyncClient`.

A *plan* is a generator that yields a `Send` and is given its `Reply`, or yields a `Pause`. An error is
thrown into it at the `yield`. `@call` turns a plan into a method, which blocks on `Client` and is
awaited on `AsyncClient`:

    class KeyCalls(ClientBase):
        @call
        def key(self, id: str) -> Plan[Credential]:
            reply = yield Send("GET", f"/v1/keys/{segment(id)}")
            return reply.read(Credential)

Put a group in a file under `calls/`, and add it to the bases of `Calls` in `calls/__init__.py`.
"""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import GenericAlias
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypeAlias,
    TypeVar,
    Unpack,
    get_args,
    get_origin,
    overload,
)
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable

P = ParamSpec("P")
T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class Send:
    """One request. It is retried if it fails on the way, so set `repeatable` to False unless that is safe."""

    method: str
    path: str
    query: Mapping[str, Any] | None = None  # entries that are None are left out
    body: Any = None  # JSON values, a model (its set fields), or encoded bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    repeatable: bool = True
    timeout: float | None = None  # in place of the client's


@dataclass(frozen=True, slots=True)
class Pause:
    seconds: float


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    content: bytes

    def read(self, model: type[Model]) -> Model:
        try:
            return model.model_validate_json(self.content)
        except ValidationError:
            raise ServiceUnavailable(
                f"the answer is not a {model.__name__}: check that the URL names a mnemolog service"
            ) from None


Plan: TypeAlias = Generator[Send | Pause, Reply, T]
# Fetches the page at a cursor (None for the first), and gives its items and the next cursor.
Pages: TypeAlias = Callable[[str | None], Plan[tuple[Sequence[T], str | None]]]


def segment(id: str) -> str:
    """An id as one segment of a path."""
    if not isinstance(id, str) or not id.isprintable() or not id.strip("."):
        raise InvalidRequest("id: must be the text of an id that the service gave")
    return quote(id, safe="")


class Blocking(Protocol):
    def _run(self, plan: Plan[T]) -> T: ...


class Awaiting(Protocol):
    async def _await(self, plan: Plan[T]) -> T: ...


class _Call:
    """`plan` is the function as it was written, and `forms` are its blocking and its asyncio method."""

    def __init__(self, plan: Any, blocking: Any, awaiting: Any, gives: Callable[[Any, bool], Any]) -> None:
        self.plan = plan
        self._forms, self._gives = (blocking, awaiting), gives

    def method(self, awaited: bool) -> Any:
        """With the name, the docstring and the parameters of the plan, for `help()` and for mocks."""
        method = functools.update_wrapper(self._forms[awaited], self.plan)
        signature = inspect.signature(self.plan)
        method.__signature__ = signature.replace(  # type: ignore[attr-defined]
            parameters=[each for given in signature.parameters.values() for each in _unpacked(given)],
            return_annotation=self._gives(get_args(signature.return_annotation)[-1], awaited),
        )
        return method


class call(_Call, Generic[P, T]):
    """Makes a method of a plan. One plan uses another by `yield from Calls.name.plan(self, ...)`."""

    plan: Callable[Concatenate[Any, P], Plan[T]]

    def __init__(self, plan: Callable[Concatenate[Any, P], Plan[T]]) -> None:
        def blocking(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return client._run(plan(client, *args, **kwargs))

        async def awaiting(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return await client._await(plan(client, *args, **kwargs))

        super().__init__(plan, blocking, awaiting, lambda result, _: result)

    if TYPE_CHECKING:

        @overload
        def __get__(self, client: None, owner: type) -> Self: ...
        @overload
        def __get__(self, client: Blocking, owner: type) -> Callable[P, T]: ...
        @overload
        def __get__(self, client: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
        def __get__(self, client: Any, owner: type) -> Any: ...


class paged(_Call, Generic[P, T]):
    """Makes an iterator of a paged call: `for` on `Client`, `async for` on `AsyncClient`."""

    def __init__(self, describe: Callable[Concatenate[Any, P], Pages[T]]) -> None:
        def blocking(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
            fetch, cursor = describe(client, *args, **kwargs), None
            while True:
                items, cursor = client._run(fetch(cursor))
                yield from items
                if cursor is None:
                    return

        async def awaiting(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
            fetch, cursor = describe(client, *args, **kwargs), None
            while True:
                items, cursor = await client._await(fetch(cursor))
                for item in items:
                    yield item
                if cursor is None:
                    return

        def gives(fetching: Any, awaited: bool) -> Any:
            items, _ = get_args(get_args(fetching)[-1])
            return GenericAlias(AsyncIterator if awaited else Iterator, get_args(items))

        super().__init__(describe, blocking, awaiting, gives)

    if TYPE_CHECKING:

        @overload
        def __get__(self, client: None, owner: type) -> Self: ...
        @overload
        def __get__(self, client: Blocking, owner: type) -> Callable[P, Iterator[T]]: ...
        @overload
        def __get__(self, client: Awaiting, owner: type) -> Callable[P, AsyncIterator[T]]: ...
        def __get__(self, client: Any, owner: type) -> Any: ...


def with_methods(owner: type[T]) -> type[T]:
    """Give a class an ordinary method for each call that it inherits: awaited if it has `_await`."""
    for name, member in inspect.getmembers_static(owner):
        if isinstance(member, _Call):
            setattr(owner, name, member.method(awaited=hasattr(owner, "_await")))
    return owner


def _unpacked(parameter: inspect.Parameter) -> list[inspect.Parameter]:
    """`**fields: Unpack[EventFields]` as one optional parameter for each field."""
    if get_origin(parameter.annotation) is not Unpack:
        return [parameter]
    fields = get_args(parameter.annotation)[0].__annotations__
    return [
        inspect.Parameter(name, parameter.KEYWORD_ONLY, default=..., annotation=kind)
        for name, kind in fields.items()
    ]
