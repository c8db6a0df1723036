"""Applies the SQL files beside this one, in order of name, each once."""

from importlib.resources import files

import psycopg

from mnemolog.schemas.errors import SetupRequired

_LOCK = 0x6D6E656D  # any number that all migrators share


def migrate(url: str) -> None:
    """Bring the schema up to date in one transaction. Several callers may race."""
    scripts = {path.name: path for path in files(__name__).iterdir() if path.name.endswith(".sql")}
    with psycopg.connect(url, connect_timeout=10) as connection:
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (_LOCK,))
        connection.execute(
            "CREATE TABLE IF NOT EXISTS migrations"
            " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        applied = {name for (name,) in connection.execute("SELECT name FROM migrations")}
        if unknown := applied - scripts.keys():
            raise SetupRequired(f"The database has migration {max(unknown)}: upgrade mnemolog to open it.")
        for name in sorted(scripts.keys() - applied):
            connection.execute(scripts[name].read_bytes())
            connection.execute("INSERT INTO migrations (name) VALUES (%s)", (name,))
