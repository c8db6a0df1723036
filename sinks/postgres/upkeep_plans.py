"""Upkeep's bookkeeping: which subjects need a run and when, who runs them, and what was done."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import psycopg

from mnemolog.sinks.postgres.database import Connection, array, queries
from mnemolog.sinks.postgres.subjects import SubjectRow

_LOCK = 0x75706B65  # any number that all upkeep workers share


@dataclass(slots=True)
class Plan:
    """The columns of `upkeep`, which explains them."""

    seq: int
    facts_seq: int
    number: int
    sweep_at: datetime | None
    age_at: datetime | None
    survey_at: datetime | None
    lifetimes_at: datetime | None
    stamp: int


class RecallRow(NamedTuple):
    time: datetime
    subject: str
    id: str
    tenant: str
    sealed: bytes


def mark_changed(connection: Connection, ids: Iterable[str]) -> None:
    connection.execute(queries("upkeep")["mark"], (array(ids),))


def read_due(connection: Connection, settled: timedelta, limit: int) -> list[str]:
    """Subjects whose changes have waited for `settled`, or for which a date has come."""
    found = connection.execute(queries("upkeep")["due"], {"settled": settled, "limit": limit})
    return [subject for subject, _ in found]


def read_plan(connection: Connection, subject_id: str) -> tuple[SubjectRow, Plan] | None:
    row = connection.execute(queries("upkeep")["plan"], (subject_id,), binary=True).fetchone()
    start = len(fields(SubjectRow))
    return (SubjectRow(*row[:start]), Plan(*row[start:])) if row else None


def save_plan(connection: Connection, subject_id: str, plan: Plan, head_seq: int) -> None:
    """`head_seq` is the subject's seq when the run began."""
    connection.execute(
        queries("upkeep")["save_plan"], asdict(plan) | {"subject": subject_id, "head": head_seq}
    )


def pause(connection: Connection, subject_id: str, period: timedelta) -> None:
    connection.execute(queries("upkeep")["pause"], (period, subject_id))


def drop_plan(connection: Connection, subject_id: str) -> None:
    connection.execute(queries("upkeep")["drop_plan"], (subject_id,))


def add_count(connection: Connection, tenant: str, day: date, step: str, count: int) -> None:
    connection.execute(queries("upkeep")["count"], (tenant, day, step, count))


def read_counts(connection: Connection, tenant: str, since: date) -> list[tuple[Any, ...]]:
    """Day, step and count, the latest day first."""
    return connection.execute(queries("upkeep")["counts"], (tenant, since)).fetchall()


def count_backlog(connection: Connection, tenant: str, now: datetime) -> tuple[int, int]:
    """How many of a tenant's subjects wait for a run, and how many had one that failed."""
    [(waiting, failing)] = connection.execute(queries("upkeep")["backlog"], (now, tenant))
    return waiting, failing


def read_recalls(connection: Connection, limit: int) -> list[RecallRow]:
    """The oldest of those that have not been counted as use."""
    return [
        RecallRow(*row) for row in connection.execute(queries("upkeep")["recalls"], (limit,), binary=True)
    ]


def note_recalls(connection: Connection, until: datetime) -> None:
    connection.execute(queries("upkeep")["recalls_seen"], (until,))


class LeaderLock:
    """The advisory lock by which one worker does all upkeep. It goes with its connection, which Postgres
    closes if the worker hangs."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: Connection | None = None
        self._held = False

    def acquire(self) -> bool:
        """Takes the lock if it is free, or makes sure that it is still held."""
        try:
            if self._connection is None:
                self._connection = psycopg.connect(self._url, autocommit=True, connect_timeout=5)
                self._connection.execute("SET idle_session_timeout = '30s'")
            query = "SELECT %s > 0" if self._held else "SELECT pg_try_advisory_lock(%s)"
            [(self._held,)] = self._connection.execute(query, (_LOCK,))
        except (psycopg.OperationalError, psycopg.errors.IdleSessionTimeout):
            self.release()
        return self._held

    def release(self) -> None:
        connection, self._connection, self._held = self._connection, None, False
        if connection is not None:
            with suppress(psycopg.Error):
                connection.close()
