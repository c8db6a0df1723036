"""Ties a database to the keyring that its rows were sealed with."""

from mnemolog.schemas.errors import SetupRequired
from mnemolog.sinks.postgres.database import Connection, queries


def require_keyring(connection: Connection, keyring_id: str) -> None:
    """The first caller's keyring becomes the database's. With another, every user would seem new."""
    claimed = connection.execute(queries("operations")["claim_keyring"], (keyring_id,)).fetchone()
    if claimed is not None and claimed[0] != keyring_id:
        raise SetupRequired(
            "This database was sealed with another keyring. Restore that one, or correct the settings."
        )
