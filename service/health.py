"""Looks at each part, all at once and each with a time limit."""

import asyncio
from collections.abc import Callable, Mapping
from typing import TypeVar

from mnemolog.schemas.errors import describe_failure
from mnemolog.schemas.status import Part, Pending, Status
from mnemolog.sinks.postgres.reviews import count_held
from mnemolog.sinks.postgres.vectors import count_pending
from mnemolog.sinks.stores import Stores

_LIMIT_SECONDS = 3.0

Result = TypeVar("Result")
# Raises, or gives an unhealthy Part, if its part is not well.
Check = Callable[[], Part | None]


class Health:
    def __init__(self, stores: Stores, checks: Mapping[str, Check]) -> None:
        self._stores = stores
        self._checks = checks

    async def status(self) -> Status:
        parts, pending = await asyncio.gather(asyncio.gather(*map(self.part, self._checks)), self._pending())
        named = dict(zip(self._checks, parts, strict=True))
        cause = next((f"{name}: {part.detail}" for name, part in named.items() if not part.healthy), None)
        return Status(healthy=cause is None, cause=cause, parts=named, pending=pending)

    async def held(self, tenant: str | None) -> int | None:
        """None while Postgres is unavailable."""

        def count() -> int:
            with self._stores.database.connection() as connection:
                return count_held(connection, tenant)[0]

        return None if isinstance(found := await _attempt(count), str) else found

    async def part(self, name: str) -> Part:
        found = await _attempt(self._checks[name])
        return Part(healthy=False, detail=found) if isinstance(found, str) else found or Part(healthy=True)

    async def _pending(self) -> Pending:
        # Events first: one that is decided between the two counts then shows among the vectors.
        events = await _attempt(self._stores.undecided)
        vectors = await _attempt(self._pending_vectors)
        if events == vectors == 0:  # the embedder may have sent findings in between
            events = await _attempt(self._stores.undecided)
        return Pending(
            events=None if isinstance(events, str) else events,
            vectors=None if isinstance(vectors, str) else vectors,
        )

    def _pending_vectors(self) -> int:
        with self._stores.database.connection() as connection:
            return count_pending(connection)


async def _attempt(call: Callable[[], Result]) -> Result | str:
    """The result, or why there is none."""
    try:
        return await asyncio.wait_for(asyncio.to_thread(call), _LIMIT_SECONDS)
    except TimeoutError:
        return f"no answer within {_LIMIT_SECONDS:.0f} s"
    except Exception as error:  # noqa: BLE001
        return describe_failure(error)
