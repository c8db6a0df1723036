"""Each tenant's policy and clock. A change reaches every process within `REFRESH_SECONDS`."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from psycopg.errors import UntranslatableCharacter

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.policy import Policy
from mnemolog.sinks.postgres.database import Database, queries

REFRESH_SECONDS = 0.5

Changed = TypeVar("Changed", bound=Policy)


class Policies:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cached: dict[str, tuple[float, str, Policy]] = {}
        self._leads: dict[str, timedelta] = {}

    def get(self, tenant: str) -> Policy:
        """The same object for as long as the policy is unchanged, so callers may cache by it."""
        now = time.monotonic()
        until, text, policy = self._cached.get(tenant) or (0.0, "{}", Policy())
        if now > until:
            with self._database.connection() as connection:
                row = connection.execute(queries("operations")["policy"], (tenant,)).fetchone()
            if row is not None and row[0] != text:
                text, policy = row[0], Policy.model_validate_json(row[0])
            self._leads[tenant] = row[1] if row else timedelta()
            self._cached[tenant] = now + REFRESH_SECONDS, text, policy
        return policy

    def now(self, tenant: str) -> datetime:
        """The time by which the tenant's memories are stored and expire."""
        self.get(tenant)
        return datetime.now(UTC) + self._leads[tenant]

    def update(self, tenant: str, change: Callable[[Policy], Changed]) -> Changed:
        """Under a lock, so that two changes at once both count.

        Only what the tenant set is stored, so that the other defaults can improve. Returns once every
        process's copy of the old policy has run out.
        """
        with self._database.transaction() as connection:
            [(text,)] = connection.execute(queries("operations")["lock_policy"], (tenant,))
            policy = change(Policy.model_validate_json(text))
            text = policy.model_dump_json(include=set(Policy.model_fields), exclude_unset=True, by_alias=True)
            try:
                connection.execute(queries("operations")["save_policy"], (tenant, text))
            except UntranslatableCharacter:
                raise InvalidRequest("A policy cannot hold the character NUL.") from None
        time.sleep(REFRESH_SECONDS)
        return policy
