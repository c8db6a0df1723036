"""Applies the SQL files beside this one, in order of name, each once."""

from importlib.resources import files
from typing import Any

import psycopg

from mnemolog.schemas.errors import SetupRequired

_LOCK = 0x6D6E656D  # any number that all migrators share


def migrate(url: str) -> None:
    """Bring the schema up to date in one transaction. Several callers may race."""
    with psycopg.connect(url, connect_timeout=10) as connection:
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (_LOCK,))
        connection.execute(
            "CREATE TABLE IF NOT EXISTS migrations"
            " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        for name in unapplied(connection):
            connection.execute(files(__name__).joinpath(name).read_bytes())
            connection.execute("INSERT INTO migrations (name) VALUES (%s)", (name,))


def unapplied(connection: psycopg.Connection[tuple[Any, ...]]) -> list[str]:
    scripts = {path.name for path in files(__name__).iterdir() if path.name.endswith(".sql")}
    [(started,)] = connection.execute("SELECT to_regclass('migrations') IS NOT NULL")
    applied = {name for (name,) in connection.execute("SELECT name FROM migrations")} if started else set()
    if unknown := applied - scripts:
        raise SetupRequired(f"The database has migration {max(unknown)}: upgrade mnemolog to open it.")
    return sorted(scripts - applied)
